#!/usr/bin/env bash
# rdma_xclient sends to rdma_xserver over XRC.
source "$(dirname "$0")/lib.sh"

need_xrc
port=$(free_port)
start rdma_xserver -p "$port" -c x
run rdma_xclient -s "$host" -p "$port" -c x
finish "$pid"
expect "received 16 bytes over XRC: 'Hello, xserver'"
