#!/usr/bin/env bash
# A plugin host survives dlclose: of the library, of the preloaded device, and of a plugin with the static library.
source "$(dirname "$0")/lib.sh"

run "${CC:-cc}" -I"$root/include" "$root/tests/scripts/unload/host.c" -o "$scratch/host" -lpthread -ldl
run "${CC:-cc}" -shared -o "$scratch/plugin.so" -Wl,--strip-debug,-u,rdk_listen,-u,rdk_listener_close \
    "$lib_dir/librdmakit.a" -lrdmacm -libverbs -lpthread -ldl -lm

for library in "$lib_dir/librdmakit.so" "$lib_dir/librdmakit_preload.so" "$scratch/plugin.so"; do
    run "$scratch/host" "$library"
    expect "still loaded"
done
