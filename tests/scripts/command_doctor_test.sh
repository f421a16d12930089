#!/usr/bin/env bash
# What `rdmakit doctor` finds on a broken machine. It breaks the Soft-RoCE guest, and so runs alone.
source "$(dirname "$0")/lib.sh"
[[ -d /run/rxe-guest ]] || skip "it takes devices away, which only the Soft-RoCE guest allows"

# The build tree may lie in a private home.
chmod 755 "$scratch"
cp "$lib_dir/rdmakit" "$scratch"
doctor=("$scratch/rdmakit" doctor --timeout "$patience")
as_nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)

# finds STATUS TEXT...: the doctor, behind what $behind has, exits so and says each.
finds() {
    try "${behind[@]}" "${doctor[@]}"
    ((status == $1)) || fail "the status is $status, not $1"
    for text in "${@:2}"; do expect "$text"; done
}

# with_nodes LINE: prepares a private /dev/infiniband for what follows.
with_nodes() {
    local copy="cp -a /dev/infiniband/. $scratch/nodes && mount -t tmpfs -o mode=755 none /dev/infiniband"
    behind=(unshare --mount sh -c "$copy && cd /dev/infiniband && cp -a $scratch/nodes/* . && chmod 666 * && $1 && exec \"\$@\"" sh)
}

with_nodes "rm uverbs*"
finds 3 "is missing" "--device /dev/infiniband"

with_nodes "chmod 600 uverbs*"
behind+=("${as_nobody[@]}")
finds 3 "no permission" "join its group"

with_nodes "rm rdma_cm"
finds 1 "rdma_cm is missing" "modprobe rdma_ucm"

with_nodes true
behind+=(prlimit --memlock=65536 "${as_nobody[@]}")
finds 1 "warning  memory" "PROBLEM  connection" "limit is 64 KiB" "ulimit -l"

# The rest happens on an interface of its own, and rxe0 is put back as it was.
restore() {
    rdma link delete rxe0 || true
    ip link delete spare || true
    rdma link add rxe0 type rxe netdev rdma0
}
trap 'restore; clean_up' EXIT
behind=()
rdma link delete rxe0
ip link add name spare up type dummy
ip address add 198.51.100.1/24 dev spare
ip route add default dev spare

RDMAKIT_DEVICE='' finds 0 "the embedded one reaches only this machine"
finds 3 "the kernel shows no RDMA device" "modprobe -a rdma_rxe rdma_ucm" "netdev spare"
# The guest has those modules loaded, and no folder of them for modprobe.
run sh -c "$(grep 'rdma link add' <<<"$output")"
finds 0 "arrive intact" "1024 of a possible 4096"
run sh -c "$(grep -o 'ip link set.*' <<<"$output")"
finds 0 "Found no problems and no warnings"

ip address flush dev spare scope global
has_lost_its_gid() { ! grep -qs ffff /sys/class/infiniband/rxe0/ports/1/gids/1; }
eventually has_lost_its_gid
finds 1 "no routable IP address" "ip address add ADDRESS/PREFIX dev spare"

ip link set spare down
finds 3 "rxe0:1: the port is down"
