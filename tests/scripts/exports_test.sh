#!/usr/bin/env bash
# The shared library has a SONAME, and exports the header's functions and nothing else.
source "$(dirname "$0")/lib.sh"

[[ $(readelf --dynamic "$lib_dir/librdmakit.so") == *"soname: [librdmakit.so."* ]] || fail "it has no SONAME"

declared=$(grep -oP '^[a-z].*\b\Krdk_\w+(?=\()' "$root/include/rdmakit.h" | sort)
exported=$(nm --dynamic --defined-only --format=just-symbols "$lib_dir/librdmakit.so" | sort)
diff <(echo "$declared") <(echo "$exported") || fail "the header (<) and the library (>) differ"
