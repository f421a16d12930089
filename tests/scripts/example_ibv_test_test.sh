#!/usr/bin/env bash
# ibv_test reports on the devices, and greets itself.
source "$(dirname "$0")/lib.sh"

port=$(free_port)
start ibv_test -p "$port"
run ibv_test "$host" -p "$port"
for part in "device " "port 1: " "GID 0: " "P_Key 0: 0xffff" "peer: LID"; do
    expect "$part"
done
finish "$pid"
expect "Hello, world!"
