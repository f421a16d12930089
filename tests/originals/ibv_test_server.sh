#!/usr/bin/env bash
# ibv_test talks to the original, as its client. The original uses loopback, and is the server if it has an argument.
source "$(dirname "$0")/../scripts/lib.sh"

start "${verbs[@]}" "$1/ibv_test" server
run ibv_test 127.0.0.1
finish "$pid"
expect "Hello, world!"
