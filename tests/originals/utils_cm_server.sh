#!/usr/bin/env bash
# echo_client talks to the original's server, with one word a connection, as that server loses wake-ups.
source "$(dirname "$0")/../scripts/lib.sh"

port=$(free_port)
start "${verbs[@]}" "$1/utils_cm" server "$host" "$port"
run echo_client "$host" -p "$port" stressed
expect desserts
stop "$pid"
