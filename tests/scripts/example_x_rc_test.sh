#!/usr/bin/env bash
# rdma_xclient sends to rdma_xserver over RC.
source "$(dirname "$0")/lib.sh"

port=$(free_port)
start rdma_xserver -p "$port" -c r
run rdma_xclient -s "$host" -p "$port" -c r
finish "$pid"
expect "received 16 bytes over RC: 'Hello, xserver'"
