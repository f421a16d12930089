// Handles close in every order while messages, writes and reads are in flight both ways.
#include "serving.h"

enum { CONN, REGION, DOMAIN, SRQ, LISTENER, POLLER, HANDLES, ORDERS = 720, SIZE = 40 * 1024 };

// A real device takes a sample, by a step that shares no factor with the count.
static int step(void) {
    return on_real_device() ? 37 : 1;
}

static void start_work(rdk_conn *conn, void *memory, const rdk_remote *remote) {
    rdk_op ops[] = {
        {.kind = RDK_OP_WRITE, .data = memory, .len = SIZE, .remote = remote},
        {.kind = RDK_OP_READ, .buffer = memory, .len = SIZE, .remote = remote},
        {.kind = RDK_OP_SEND, .data = memory, .len = SIZE},
    };
    // The peer may have closed already.
    ssize_t posted = rdk_post(conn, ops, COUNT(ops));
    CHECK(posted == COUNT(ops) || posted == RDK_ECLOSED || posted == RDK_ELOST);
}

// A close may report lost work here, but it must not have to wait for its timeout.
static void close_in_time(rdk_conn *conn) {
    int result = rdk_close(conn);
    CHECK(result == 0 || result == RDK_ECLOSED || result == RDK_ELOST);
}

static void close_in_order(side *self, int order) {
    rdk_domain *domain = share_receives(self, 64);
    rdk_conn *conn = join(self);
    rdk_poller *poller = poller_of(conn);
    CHECK_OK(rdk_poller_add_listener(poller, self->listener, NULL));
    rdk_region *region = offer_region(self, domain, SIZE);
    rdk_remote remote = hear_region(self);
    start_work(conn, rdk_region_data(region), &remote);

    int left[HANDLES] = {CONN, REGION, DOMAIN, SRQ, LISTENER, POLLER};
    for (int count = HANDLES; count > 0; order /= count--) {
        int handle = left[order % count];
        left[order % count] = left[count - 1];
        switch (handle) {
        case CONN:
            close_in_time(conn);
            break;
        case REGION:
            rdk_region_close(region);
            break;
        case DOMAIN:
            rdk_domain_close(domain);
            break;
        case SRQ:
            rdk_srq_close(self->options.srq);
            break;
        case LISTENER:
            rdk_listener_close(self->listener);
            break;
        case POLLER:
            rdk_poller_close(poller);
        }
    }
    self->listener = NULL;
}

static void server(side *self) {
    for (int order = 0; order < ORDERS; order += step())
        close_in_order(self, order);
}

static void client(side *self) {
    for (int order = 0; order < ORDERS; order += step()) {
        self->port = 0;
        rdk_conn *conn = join(self);
        rdk_region *region = offer_region(self, rdk_conn_domain(conn), SIZE);
        rdk_remote remote = hear_region(self);
        start_work(conn, rdk_region_data(region), &remote);
        // The server's message may wait for credits, which only reading gives.
        struct iovec message;
        while (rdk_borrow(conn, &message, 1, PATIENCE) == 1)
            CHECK_OK(rdk_release(conn));
        close_in_time(conn);
        rdk_region_close(region);
    }
}

void test(void) {
    run_pair(BY_CM | FRAMED, server, client);
}
