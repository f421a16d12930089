# shellcheck shell=bash disable=SC2154  # run-page sets $root
after() { diff c_examples/hello.c "$root/c_examples/hello.c" || fail "the README's hello.c is not the example"; }
