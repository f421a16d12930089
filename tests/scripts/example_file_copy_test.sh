#!/usr/bin/env bash
# file_copy copies files of any size, and a copy that fails leaves nothing behind.
source "$(dirname "$0")/lib.sh"
skip_on_iwarp has no immediate data

port=$(free_port)
from=$scratch/from to=$scratch/to
mkdir "$from" "$to"
chunk=$((256 * 1024))
if on_real_device; then large=$((10 * chunk + 3)); else large=$((400 * chunk + 3)); fi

start_receiver() {
    start env --chdir="$to" --ignore-signal=XFSZ file_copy -p "$port"
    receiver=$pid
}

# fails PID TEXT: the program ends in failure, and says why.
fails() {
    reap "$1"
    ((status == 1)) || fail "it ended with status $status"
    expect "$2"
}

nothing_is_left() { [[ -z $(ls -A "$to") ]] || fail "the receiver left $(ls -A "$to")"; }

for size in 0 1 $((8 * chunk)) "$large"; do
    name="$size bytes"
    head -c "$size" /dev/urandom >"$from/$name"
    start_receiver
    run file_copy "$host" "$from/$name" -p "$port"
    finish "$receiver"
    expect "received $name, $size bytes"
    cmp "$from/$name" "$to/$name"
    rm "$to/$name"
done

echo "A file is not replaced:"
echo mine >"$to/1 bytes"
start_receiver
start file_copy "$host" "$from/1 bytes" -p "$port"
fails "$pid" "a file of that name exists"
fails "$receiver" "a file of that name exists"
[[ $(<"$to/1 bytes") == mine ]] || fail "the file was replaced"
rm "$to/1 bytes"

# The sender reads from a pipe, so the copy is under way for as long as descriptor 3 stays open.
mkfifo "$from/endless"
start_endless_copy() {
    start_receiver
    start file_copy "$host" "$from/endless" -p "$port"
    sender=$pid
    exec 3>"$from/endless"
    head -c $((12 * chunk)) /dev/zero >&3
    nothing_is_left
}

for victim in sender receiver; do
    echo "The $victim is killed:"
    start_endless_copy
    kill -KILL "${!victim}"
    reap "${!victim}" 2>/dev/null
    exec 3>&-
    if [[ $victim == sender ]]; then fails "$receiver" file_copy:; else fails "$sender" file_copy:; fi
    nothing_is_left
done

echo "The receiver runs out of room:"
start_endless_copy
prlimit --pid "$receiver" --fsize=$((14 * chunk))
head -c $((12 * chunk)) /dev/zero >&3 || true # the sender may give up before it has read all
exec 3>&-
fails "$receiver" "File too large"
fails "$sender" "the receiver says: the file cannot be written"
nothing_is_left
