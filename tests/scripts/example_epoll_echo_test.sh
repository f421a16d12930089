#!/usr/bin/env bash
# epoll_echo serves its clients, its timer and its TCP port from one loop.
source "$(dirname "$0")/lib.sh"

port=$(free_port)
start epoll_echo -p "$port"
server=$pid
await_output "$server" "totals on TCP port"
status_port=$(grep -oP 'TCP port \K\d+' "${logs[$server]}")

totals_are() { [[ $(cat <"/dev/tcp/127.0.0.1/$status_port") == "$1" ]]; }
totals_are "0 connected, 0 echoed" || fail "the first totals are wrong"

clients=()
for i in {1..4}; do
    start epoll_echo "$host" -p "$port" hello "" "client $i"
    clients[i]=$pid
done
for i in "${!clients[@]}"; do
    finish "${clients[i]}"
    expect $'hello\n\n'"client $i"
done

long=$(seq -s, 20000)
[[ $(epoll_echo "$host" -p "$port" "$long") == "$long" ]] || fail "a word of many buffers came back changed"

eventually totals_are "0 connected, 13 echoed"
await_output "$server" "0 connected, 13 echoed"
stop "$server"
[[ $output != *epoll_echo:* ]] || fail "the server complained"
