#!/usr/bin/env bash
# The examples stay short, include no verbs header, and link no library of RDMA but rdmakit.
source "$(dirname "$0")/lib.sh"

# A quarter of the code lines of the hand-written program that each replaces, or a limit of its own.
declare -A limits=(
    [hello.c]=40
    [tcp_server.c]=$((281 / 4)) [tcp_client.c]=$((281 / 4))
    [ibv_test.c]=$((376 / 4))
    [simple_server.c]=$((218 / 4)) [simple_client.c]=$((218 / 4))
    [echo_server.cpp]=$((316 / 4)) [echo_client.cpp]=$((316 / 4))
    [rdma_xserver.c]=50 [rdma_xclient.c]=50
)

for file in "${!limits[@]}"; do
    lines=$(grep -cvE '^\s*(//|$)' "$root/c_examples/$file")
    echo "$file: $lines code lines, of at most ${limits[$file]}"
    ((lines <= limits[$file])) || fail "$file is too long"
    libraries=$(readelf --dynamic "$examples/${file%.*}" | grep NEEDED)
    [[ $libraries == *librdmakit* && ! $libraries =~ libibverbs|librdmacm ]] || fail "$file links $libraries"
done
! grep -rE '#include.*(infiniband|rdma)/' "$root/c_examples" || fail "an example includes a verbs header"
