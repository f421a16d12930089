# shellcheck shell=bash disable=SC2154  # run-page sets $root
before() { cp "$root/c_examples/hello.c" .; }

after() {
    for program in hello build/hello; do
        [[ $(readelf --dynamic "$program") == *'[librdmakit.so.'* ]] || fail "$program does not use the SONAME"
        [[ $(readelf --dynamic "$program-static") != *librdmakit* ]] || fail "$program-static needs the shared library"
    done
}
