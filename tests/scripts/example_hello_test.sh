#!/usr/bin/env bash
# hello greets itself.
source "$(dirname "$0")/lib.sh"

port=$(free_port)
start hello -p "$port"
run hello "$host" -p "$port"
expect "hello from the server"
finish "$pid"
expect "hello from the client"
