#!/usr/bin/env bash
# Each function in the header states its errors, buffers and thread rules, in names that exist.
source "$(dirname "$0")/lib.sh"

header=$root/include/rdmakit.h
awk '
    /^\/\/\// { comment = comment "\n" $0; next }
    /^[a-z].*rdk_[a-z_]+\(/ {
        functions++
        if (comment !~ /^\n\/\/\/ [A-Z].*\n\/\/\/ - Errors: .*\n\/\/\/ - Buffers: .*\n\/\/\/ - Threads: /) {
            print "this lacks a summary, Errors, Buffers or Threads: " $0
            failed = 1
        }
    }
    { comment = "" }
    END { print functions " functions"; exit failed || !functions }
' "$header" || fail "complete the comments in src/capi, and run \`make header\`"

names() { grep -ohP '\b(rdk|RDK)_[A-Za-z_]*[A-Za-z]\b(?!\*)' "$@" | sort -u; }
unknown=$(comm -23 <(names "$header" "$root"/README.md "$root"/docs/*.md) <(grep -v '^ *///' "$header" | names))
[[ -z $unknown ]] || fail "the header's comments or the docs name what does not exist: $unknown"
