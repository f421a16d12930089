#!/usr/bin/env bash
# echo_server answers several of the original's clients at once.
source "$(dirname "$0")/../scripts/lib.sh"

port=$(free_port)
start echo_server -p "$port"
server=$pid
run echo_client "$host" -p "$port" # the original would not wait for the server to listen

clients=()
for i in {1..4}; do
    start "${verbs[@]}" "$1/utils_cm" client "$host" "$port" stressed "client$i"
    clients[i]=$pid
done
for i in "${!clients[@]}"; do
    finish "${clients[i]}"
    expect $'desserts\n'"${i}tneilc"
done
stop "$server"
