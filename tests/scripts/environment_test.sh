#!/usr/bin/env bash
# RDMAKIT_DEVICE and RDMAKIT_LOG do what they say, and the embedded device is never a silent choice.
source "$(dirname "$0")/lib.sh"

# greet VARIABLE=VALUE...: leaves the output of hello's client under that environment.
greet() {
    local port client
    port=$(free_port)
    start env "$@" hello -p "$port"
    run env "$@" hello "$host" -p "$port"
    client=$output
    finish "$pid"
    output=$client
}

greeting="hello from the server"

greet RDMAKIT_LOG=
[[ $output == "$greeting" ]] || fail "a device that was asked for needs no comment"
greet RDMAKIT_LOG=" Trace "
expect "rdmakit: "
greet RDMAKIT_LOG=loud
expect 'RDMAKIT_LOG is "loud"'

try env RDMAKIT_DEVICE=nosuch_0 hello "$host"
((status == 1)) || fail "a named device fell back"
expect nosuch_0

if on_real_device; then
    greet RDMAKIT_DEVICE=
    [[ $output == "$greeting" ]] || fail "hardware needs no comment"
elif ! compgen -G '/sys/class/infiniband/*' >/dev/null; then
    greet RDMAKIT_DEVICE=
    [[ $(grep -c '^rdmakit: .*embedded' <<<"$output") == 1 ]] || fail "one line must announce the embedded device"
    try env RDMAKIT_DEVICE=hardware hello "$host"
    ((status == 1)) || fail "hardware fell back"
    expect RDMAKIT_DEVICE=soft
fi
