#!/usr/bin/env bash
# simple_client reads simple_server's text.
source "$(dirname "$0")/lib.sh"
skip_on_iwarp does not let a plain acceptor speak first

port=$(free_port)
start simple_server -p "$port"
run simple_client "$host" -p "$port"
expect "data 'Hello from simple_server'"
finish "$pid"
