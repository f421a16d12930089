#!/usr/bin/env bash
# ibv_test reports on the devices, and greets itself.
source "$(dirname "$0")/lib.sh"
skip_on_iwarp connects only through rdma_cm
export RDMAKIT_SOFT_LIMIT+=,gid-holes=0,hops=0 # it takes GID 0, as its hand-written peers do

port=$(free_port)
start ibv_test -p "$port"
run ibv_test "$host" -p "$port"
for part in "device " "port 1: " "GID 0: " "P_Key 0: 0x" "peer: LID"; do
    expect "$part"
done
finish "$pid"
expect "Hello, world!"
