# shellcheck shell=bash
# shellcheck disable=SC2034  # the variables are for the scripts that source this file
# Where PREFIX and DESTDIR put things.
set -euo pipefail
umask 022

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Not every shell expands the tilde of `make PREFIX=~/.local`.
absolute() { realpath --canonicalize-missing --no-symlinks -- "${1/#\~\//"$HOME"/}"; }

prefix=$(absolute "${PREFIX:-/usr/local}")
destination=${DESTDIR:+$(absolute "$DESTDIR")}$prefix
# Lists the installed files, from the prefix on.
manifest=lib/rdmakit/installed-files

# The loader's cache is the running system's, so a staged or a private installation leaves it alone.
update_loader_cache() {
    if [[ -z ${DESTDIR-} && $EUID == 0 && $prefix =~ ^/usr(/local)?$ ]]; then PATH=$PATH:/sbin ldconfig; fi
}
