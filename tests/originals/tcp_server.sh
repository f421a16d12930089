#!/usr/bin/env bash
# tcp_client talks to the original tcp_server, on its default port.
source "$(dirname "$0")/../scripts/lib.sh"

! on_real_device || skip "the original addresses by LID alone, which RoCE refuses"

start "${verbs[@]}" "$1/tcp_server"
run tcp_client "$host"
finish "$pid"
expect "Received message: Hello from tcp_client"
