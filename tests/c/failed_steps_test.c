// Whichever verbs call of a connect or an accept fails, the program gets a sentence, and its next try works.
#include "harness.h"

static int failing_call;
static bool server_fails;

// Gives whether the call is to be made again.
static bool was_injected(int code) {
    if (code < 0)
        CHECK_FAILS(code, RDK_ENOMEM, "memory");
    return code < 0;
}

static void inject(const side *self) {
    char fault[32];
    snprintf(fault, sizeof fault, "call=%d", failing_call);
    if (self->is_server == server_fails)
        add_fault(fault);
}

static void server(side *self) {
    inject(self);
    while (was_injected(rdk_listen(address_of(self->host, 0), &self->options, &self->listener)))
        ;
    tell(self, &(int){rdk_listener_port(self->listener)}, sizeof(int));
    rdk_conn *conn;
    while (was_injected(rdk_accept(self->listener, PATIENCE, &conn)))
        ;
    RECV_PATTERN(conn, 10, 1);
    part(self, conn);
}

static void client(side *self) {
    inject(self);
    const char *address = server_address(self);
    rdk_conn *conn;
    int code = rdk_connect(address, &self->options, &conn);
    if (code < 0) {
        // Past its accept, a server that fails can only hang up.
        CHECK(server_fails ? code == RDK_EREFUSED : was_injected(code));
        CHECK_OK(rdk_connect(address, &self->options, &conn));
    }
    SEND_PATTERN(conn, 10, 1);
    part(self, conn);
}

void test(void) {
    if (on_real_device())
        skip("only the embedded device injects faults");
    // Then nothing is registered after the setup.
    add_limits("inline=96");
    for (int side = 0; side < 2; side++) {
        server_fails = side;
        for (failing_call = 1; failing_call <= 50; failing_call++)
            run_pair(BY_LISTENER | FRAMED, server, client);
    }
}
