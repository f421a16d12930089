#!/usr/bin/env bash
# kv_server keeps what kv_client puts, and a get among concurrent puts never gives a torn value.
source "$(dirname "$0")/lib.sh"

port=$(free_port)
start kv_server -p "$port"
server=$pid
client=(kv_client "$host" -p "$port")

run "${client[@]}" colour=red "two words=a=b" empty= colour=green
run "${client[@]}" colour empty "two words"
[[ $output == *$'green\n\na=b' ]] || fail "the values are wrong"
try "${client[@]}" flavour
((status == 1)) || fail "a missing key gave status $status"
expect "no such key: flavour"

cd "$scratch"
if on_real_device; then puts=100 gets=300; else puts=4000 gets=20000; fi

# Sends the words of the file $1, one a line, and leaves the values in the file $2.
replay() { xargs --delimiter='\n' --max-chars=1000000 --arg-file="$1" "${client[@]}" >"$2"; }

# So many keys collide.
seq "$((puts / 2))" >numbers
sed 's/.*/key&=&/' numbers >words
sed 's/^/key/' numbers >>words
replay words values
cmp numbers values || fail "a key has another's value"

# Each value is one letter throughout, with a length of its own, so any mix of two is neither.
for value in a:4024 b:4024 c:3001 d:17; do
    printf "%${value#*:}s\n" '' | tr ' ' "${value%:*}"
done >whole
awk -v n="$puts" '{ value[NR] = $0 } END { for (i = 0; i < n; i++) print "hot=" value[i % NR + 1] }' whole >writes
awk -v n="$gets" 'BEGIN { while (n--) print "hot" }' >reads

# The writers go on until the readers are through.
keep_putting() { until [[ -e enough ]]; do replay writes /dev/null; done; }
has_hot() { "${client[@]}" hot &>/dev/null; }
start keep_putting
writers=("$pid")
start keep_putting
writers+=("$pid")
eventually has_hot
start replay reads seen1
reader=$pid
replay reads seen2
finish "$reader"
touch enough
for writer in "${writers[@]}"; do finish "$writer"; done

(($(cat seen1 seen2 | wc -l) == 2 * gets)) || fail "values are missing"
! grep -qvxFf whole seen1 seen2 || fail "a reader saw a torn value"
echo "$((2 * gets)) gets during puts: none torn"
stop "$server"
[[ $output != *kv_server:* ]] || fail "the server complained"
