#!/usr/bin/env bash
# The examples explain a bad command line, and take their host in any form.
source "$(dirname "$0")/lib.sh"

refuses() {
    try "${@:2}"
    ((status == 1 || status == 2)) || fail "$2 ended with status $status"
    expect "$1"
}

for program in tcp_{server,client} ibv_test simple_{server,client} echo_{server,client} rdma_x{server,client}; do
    refuses usage: "$program" -z
done
for program in {tcp,simple,echo}_client; do
    refuses usage: "$program"
    if on_iwarp && [[ $program == tcp_client ]]; then continue; fi # its setup is refused first
    refuses 70000 "$program" "$host" -p 70000
done
refuses usage: rdma_xserver -c u
refuses 70000 hello -p 70000

port=$(free_port)
start echo_server -p "$port"
run echo_client -p "$port" "${RDMAKIT_TEST_NAME:-localhost}" "" "two words"
expect "sdrow owt"
longest=$(printf 'a%01022d' 0)
run echo_client "$host" -p "$port" "$longest"
expect "$(printf '%01022da' 0)"
refuses "at most 1023 bytes" echo_client "$host" -p "$port" "${longest}b"
run echo_client "$host" -p "$port" still serving
expect $'llits\ngnivres'
stop "$pid"
