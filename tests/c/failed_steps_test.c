// Whichever verbs call of a connect fails, the program gets a sentence, and its next connect works.
#include "harness.h"

static int failing_call;

static void server(side *self) {
    rdk_listener *listener = start_listening(self);
    rdk_conn *conn;
    CHECK_OK(rdk_accept(listener, PATIENCE, &conn));
    RECV_PATTERN(conn, 100 * KIB, 1);
    part(self, conn);
}

static void client(side *self) {
    char fault[32];
    snprintf(fault, sizeof fault, "call=%d", failing_call);
    setenv("RDMAKIT_SOFT_FAULT", fault, 1);
    const char *address = server_address(self);
    rdk_conn *conn;
    int code = rdk_connect(address, &self->options, &conn);
    if (code < 0) {
        CHECK_FAILS(code, RDK_ENOMEM, "memory");
        CHECK_OK(rdk_connect(address, &self->options, &conn));
    }
    SEND_PATTERN(conn, 100 * KIB, 1);
    part(self, conn);
}

void test(void) {
    if (on_real_device())
        skip("only the embedded device injects faults");
    for (failing_call = 1; failing_call <= 40; failing_call++)
        run_pair(BY_LISTENER | FRAMED, server, client);
}
