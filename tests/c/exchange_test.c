// rdk_exchange swaps one record, whichever end comes first, and fails by name.
#include "harness.h"

static int port;
static size_t len;
static const char *host;
static bool server_is_late;

static void swap(side *self) {
    char *record = new_pattern(len, self->is_server);
    if (self->is_server == server_is_late)
        sleep_ms(50);
    CHECK_OK(rdk_exchange(address_of(host, port), self->is_server ? RDK_LISTEN : RDK_CONNECT, record, record,
                          len, PATIENCE));
    CHECK_PATTERN(record, len, !self->is_server);
    free(record);
}

static void failures(side *self) {
    const char *address = address_of(self->host, port);
    char record = 0;
    CHECK_FAILS(rdk_exchange(address, RDK_LISTEN, &record, &record, 1, 50), RDK_ETIMEDOUT, address);
    CHECK_FAILS(rdk_exchange(address, RDK_CONNECT, &record, &record, 1, 500), RDK_EREFUSED, address);
    CHECK_FAILS(rdk_exchange(address, RDK_CONNECT, &record, &record, 0, 50), RDK_EINVAL, "record");
    CHECK_FAILS(rdk_exchange(address, (rdk_side)7, &record, &record, 1, 50), RDK_EINVAL, "side");
    start_listening(self);
    CHECK_EQ(rdk_exchange(server_address(self), RDK_LISTEN, &record, &record, 1, 50), RDK_EADDRINUSE);
}

void test(void) {
    const size_t sizes[] = {1, 24, MIB};
    const char *hosts[] = {test_host(), test_host6(), test_host_name()};
    port = free_port();
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        len = sizes[i / 2];
        host = hosts[i % 3] ? hosts[i % 3] : hosts[0];
        server_is_late = i % 2;
        run_pair(BY_TCP | PLAIN, swap, swap);
    }
    run_alone(BY_TCP | PLAIN, failures);
}
