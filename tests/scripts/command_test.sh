#!/usr/bin/env bash
# The rdmakit command's devices, doctor, ping and bench, alone and as a server with its clients.
source "$(dirname "$0")/lib.sh"
patient=(--timeout "$patience")

run rdmakit devices "$host"
expect "would be chosen, because"

run rdmakit ping --op message,read,write --count 20 --json "${patient[@]}"
[[ $(grep -c '"count":20,' <<<"$output") == 3 ]] || fail "there are not three results"

port=$(free_port)
start rdmakit bench --listen "$host:$port" "${patient[@]}"
server=$pid
await_output "$server" "Listening on port $port"

start rdmakit bench "$host:$port" --op write --size 8 --time 1h "${patient[@]}"
await_output "$pid" RATE
stop "$pid"
await_output "$server" failed

run rdmakit doctor "$host:$port" "${patient[@]}"
expect "arrive intact"
run rdmakit bench "$host:$port" --op message,batch,read,write --size 100 --time 1ms "${patient[@]}"
[[ $(grep -c ' 100 B .*b/s$' <<<"$output") == 4 ]] || fail "there are not four results"
stop "$server"

# On a terminal there is a live line, until Ctrl-C. The guest has no terminals, and the device plays no part.
! on_real_device || exit 0
mkfifo "$scratch/keys"
exec 3<>"$scratch/keys"
ping="exec rdmakit ping --time 1h ${patient[*]}"
on_iwarp || ping+=" --tcp" # iWARP connects only through rdma_cm
start env TERM=xterm bash -c "exec script --quiet --return --command '$ping' /dev/null <&3"
await_output "$pid" "on average"
printf '\003' >&3
reap "$pid"
((status == 130)) || fail "Ctrl-C gave status $status"
expect "message        8 B"
