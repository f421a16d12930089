#!/usr/bin/env bash
# rdma_xclient talks to the original rdma_xserver on its default port, over RC or in the mode given.
source "$(dirname "$0")/../scripts/lib.sh"

mode=${2:-r}
[[ $mode == r ]] || need_xrc

start "${verbs[@]}" "$1/rdma_xserver" -c "$mode"
run rdma_xclient -s "$host" -c "$mode"
finish "$pid"
expect "end 0"
