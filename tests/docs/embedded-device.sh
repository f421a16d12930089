# shellcheck shell=bash
before() {
    cat >transfer_test.c <<'PROGRAM'
#include <infiniband/verbs.h>

int main(void) {
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
    if (!context)
        return 1;
    ibv_free_device_list(devices);
    return ibv_close_device(context);
}
PROGRAM
}

after() {
    run ctest --test-dir build
    expect "0 tests failed out of 3"
}
