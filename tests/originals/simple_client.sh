#!/usr/bin/env bash
# The original simple_client reads from simple_server, on its default port.
source "$(dirname "$0")/../scripts/lib.sh"

start simple_server
run_client "$pid" env SERVER_IP="$host" "${verbs[@]}" "$1/simple_client"
expect "data 'Hello from simple_server'"
finish "$pid"
