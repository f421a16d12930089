#!/usr/bin/env bash
# A program links against librdmakit.a, and talks to one that uses the shared library.
source "$(dirname "$0")/lib.sh"

run "${CC:-cc}" -I"$root/include" "$root/c_examples/hello.c" -o "$scratch/hello" -Wl,--strip-debug \
    "$lib_dir/librdmakit.a" -lrdmacm -libverbs -lpthread -ldl -lm
[[ $(readelf --dynamic "$scratch/hello") != *librdmakit* ]] || fail "it still needs the shared library"

port=$(free_port)
start hello -p "$port"
run "$scratch/hello" "$host" -p "$port"
expect "hello from the server"
finish "$pid"
