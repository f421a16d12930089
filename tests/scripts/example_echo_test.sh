#!/usr/bin/env bash
# echo_server answers several clients at once.
source "$(dirname "$0")/lib.sh"

port=$(free_port)
start echo_server -p "$port"
server=$pid

clients=()
for i in {1..8}; do
    start echo_client "$host" -p "$port" stressed "client$i"
    clients[i]=$pid
done
for i in "${!clients[@]}"; do
    finish "${clients[i]}"
    expect $'desserts\n'"${i}tneilc"
done
stop "$server"
[[ $output != *echo_server:* ]] || fail "the server complained"
