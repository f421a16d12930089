#!/usr/bin/env bash
# tcp_client sends its message to tcp_server.
source "$(dirname "$0")/lib.sh"
skip_on_iwarp connects only through rdma_cm

port=$(free_port)
start tcp_server -p "$port"
run tcp_client "$host" -p "$port"
finish "$pid"
expect "Received message: Hello from tcp_client"
