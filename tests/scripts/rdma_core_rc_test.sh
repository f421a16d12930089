#!/usr/bin/env bash
# The ports talk to rdma-core's own rdma_xclient and rdma_xserver, over RC or in the mode given.
source "$(dirname "$0")/lib.sh"
export RDMAKIT_SOFT_LIMIT+=,inline=96 # rdma_xclient insists on some

mode=${1:-r}
[[ $mode == r ]] || need_xrc

port=$(free_port)
start rdma_xserver -p "$port" -c "$mode"
run_client "$pid" "${verbs[@]}" /usr/bin/rdma_xclient -s "$host" -p "$port" -c "$mode"
finish "$pid"
expect "received 16 bytes"

port=$(free_port)
start "${verbs[@]}" /usr/bin/rdma_xserver -p "$port" -c "$mode"
run rdma_xclient -s "$host" -p "$port" -c "$mode"
finish "$pid"
expect "end 0"
