# shellcheck shell=bash disable=SC2154  # run-page sets $root
build() {
    # shellcheck disable=SC2046  # the flags are words
    run cc -I. -I"$root/c_examples" "$1" -o "$(basename "$1" .c)" $(pkg-config --cflags --libs rdmakit)
}

before() {
    build "$root/c_examples/kv_server.c"
    build "$root/c_examples/kv_client.c"
}

after() {
    build "$root/tests/docs/servers.c"
    run ./servers
}
