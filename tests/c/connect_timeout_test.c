// A connect is retried until something listens, and fails by name when its time is up.
#include "harness.h"

static int port;

static void nobody_listens(side *self) {
    const char *address = address_of(self->host, port);
    self->options.connect_timeout_ms = 1000;
    int64_t start = now_ms();
    CHECK_FAILS(connect_in_vain(self, address), RDK_EREFUSED, address);
    CHECK_CONTAINS(rdk_last_error(), "nothing listens there");
    CHECK(now_ms() - start >= 1000);
}

static void nobody_accepts(side *self) {
    rdk_conn *conn;
    start_listening(self);
    self->options.connect_timeout_ms = 200;
    int64_t start = now_ms();
    CHECK_FAILS(rdk_connect(server_address(self), &self->options, &conn), RDK_ETIMEDOUT, "time");
    CHECK(now_ms() - start >= 200);
}

static void listens_late(side *self) {
    self->port = port;
    meet(self);
    if (self->is_server) {
        sleep_ms(200);
        CHECK_OK(rdk_listen(address_of(self->host, port), &self->options, &self->listener));
    }
    join_and_part(self);
}

void test(void) {
    port = free_port();
    run_alone(BY_LISTENER | FRAMED, nobody_listens);
    run_alone(BY_LISTENER | ANY_WIRE, nobody_accepts);
    run_pair(BY_LISTENER | ANY_WIRE, listens_late, listens_late);
}
