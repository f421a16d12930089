# shellcheck shell=bash
# shellcheck disable=SC2034  # the variables are for the scripts that source this file
# What script tests share. A test passes if it reaches its end. Each prints what it runs, so
# `make demo` runs those called example_*_test.sh as they are.
#
# Tests run on the embedded device, each on a fabric of its own, unless $RDMAKIT_TEST_HOST gives the
# IPv4 address of a real one.
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
examples=${RDMAKIT_TEST_EXAMPLES:-$root/build/c_examples} # also on the PATH, ahead of the system's programs
lib_dir=${RDMAKIT_TEST_LIB_DIR:-$root/target/release}     # the libraries and the rdmakit command
host=${RDMAKIT_TEST_HOST:-127.0.0.1}
scratch=$(mktemp -d) # removed at the end
patience=120         # seconds, for any one step
PATH=$examples:$lib_dir:$PATH

on_real_device() { [[ -n ${RDMAKIT_TEST_HOST-} ]]; }

if on_real_device; then : "${RDMAKIT_DEVICE:=hardware}"; else : "${RDMAKIT_DEVICE:=soft}"; fi
export RDMAKIT_DEVICE RDMAKIT_SOFT_FABRIC=test-$$-$RANDOM

# Goes before a program that is written to libibverbs, to put it on the test's device.
if on_real_device; then verbs=(); else verbs=(rdmakit run --); fi

declare -A logs=() # of the started programs that have not been waited for, by pid

clean_up() {
    local pid
    for pid in "${!logs[@]}"; do
        kill -KILL "$pid" 2>/dev/null || true
        echo "left running, with this output:"
        cat "${logs[$pid]}"
    done
    [[ ! -e $scratch/ports ]] || xargs -d '\n' rmdir <"$scratch/ports"
    rm -rf "$scratch"
}
trap clean_up EXIT

fail() {
    echo "FAIL: $*" >&2
    exit 1
}

skip() {
    echo "SKIP: $*"
    exit 77
}

on_iwarp() { ! on_real_device && [[ ${RDMAKIT_SOFT_PROFILE-} == iwarp ]]; }

skip_on_iwarp() { ! on_iwarp || skip "iWARP $*"; }

has_xrc() {
    local info
    info=$("${verbs[@]}" ibv_devinfo -v) || fail "ibv_devinfo cannot tell whether the device has XRC"
    [[ $info =~ [[:space:]]XRC[[:space:]] ]]
}

need_xrc() {
    ! has_xrc || return 0
    on_real_device || on_iwarp || fail "the embedded device shows no XRC"
    skip "the device has no XRC"
}

# Prints a port that no socket and no other test has. It lies below those that the system hands out.
free_port() {
    local port claim
    while true; do
        port=$((21000 + RANDOM % 10000))
        claim=${TMPDIR:-/tmp}/rdmakit-test-port-$port
        if ! grep -qs ":$(printf %04X "$port") " /proc/net/tcp{,6} && mkdir "$claim" 2>/dev/null; then
            echo "$claim" >>"$scratch/ports"
            echo "$port"
            return
        fi
    done
}

show_output() { [[ -z $output ]] || echo "    ${output//$'\n'/$'\n'    }"; }

# try COMMAND...: runs it, and sets $output and $status.
try() {
    echo "\$ $*"
    status=0
    output=$(timeout "$patience" "$@" 2>&1) || status=$?
    show_output
}

# run COMMAND...: the same, and it must succeed.
run() {
    try "$@"
    ((status == 0)) || fail "$1 ended with status $status"
}

# start COMMAND...: runs it in the background, and sets $pid. Its output is in ${logs[$pid]}.
start() {
    local log
    log=$(mktemp -p "$scratch")
    echo "\$ $* &"
    "$@" >"$log" 2>&1 &
    pid=$!
    logs[$pid]=$log
}

# reap PID: waits for a started program, and sets $output and $status.
reap() {
    timeout "$patience" tail --pid="$1" --sleep-interval=0.02 --follow /dev/null || fail "process $1 does not end"
    status=0
    wait "$1" || status=$?
    output=$(<"${logs[$1]}")
    unset "logs[$1]"
    show_output
}

# finish PID: the same, and it must succeed.
finish() {
    reap "$1"
    ((status == 0)) || fail "the program in the background ended with status $status"
}

# stop PID: ends a server, which must still be running, and sets $output and $status.
stop() {
    kill "$1" || fail "the server had already ended"
    reap "$1"
}

# expect TEXT: $output contains it.
expect() { [[ $output == *"$1"* ]] || fail "the output lacks '$1'"; }

# eventually COMMAND...: repeats it until it succeeds.
eventually() {
    local deadline=$((SECONDS + patience))
    until "$@"; do
        ((SECONDS < deadline)) || fail "this never succeeded: $*"
        sleep 0.05
    done
}

# await_output PID TEXT: waits until a started program has printed it.
await_output() { eventually grep -qF -- "$2" "${logs[$1]}"; }

# run_client PID COMMAND...: as `run`, for a client that gives up when nothing listens yet. It is
# repeated for as long as the server with that pid lives.
run_client() {
    eventually client_is_through "$@"
    ((status == 0)) || fail "$2 ended with status $status"
}

client_is_through() {
    try "${@:2}"
    ((status == 0)) || ! kill -0 "$1" 2>/dev/null
}
