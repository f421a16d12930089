#!/usr/bin/env bash
# The installer asks apt or dnf for just what is lacking, and elsewhere lists it. It meets only stand-ins here.
source "$(dirname "$0")/lib.sh"

mkdir "$scratch/bin"
ln -s "$BASH" "$(command -v env)" "$scratch/bin"

stand_in() {
    printf '#!%s\n%s\n' "$BASH" "$2" >"$scratch/bin/$1"
    chmod +x "$scratch/bin/$1"
}

installer=(env PATH="$scratch/bin" RDMAKIT_SKIP_PACKAGES= "$root/scripts/install-packages")
stand_in sudo 'exec "$@"'

run "${installer[@]}" build
expect "equivalents of Debian's libibverbs-dev"

stand_in rpm '[[ $* != *cmake* ]]'
stand_in dnf 'echo "dnf $*"'
run "${installer[@]}" build test
expect $'installing cmake\ndnf install -y -q cmake'

stand_in dpkg-query '[[ $* == *iproute2* ]] || echo installed'
stand_in apt-get 'echo "apt-get $*" >&2'
run "${installer[@]}" build
[[ -z $output ]] || fail "with nothing lacking, nothing should happen"
run "${installer[@]}" test guest
[[ $output == *"installing iproute2"$'\n'*" --no-remove iproute2" ]] || fail "that is not what was lacking"

stand_in apt-get 'exit 100'
try "${installer[@]}" test
((status == 1)) || fail "a failed installation went unnoticed"
expect "apt install iproute2"
