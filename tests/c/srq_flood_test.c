// A peer that floods an SRQ with messages that the program does not read starves no other: a framed one
// runs out of credits and loses nothing, and a plain one is disconnected past the backlog limit.
#include "serving.h"

enum { FLOODER, GOOD, BACKLOG = 256 << 10 };

static size_t len;

static void server(side *self) {
    share_receives(self, tiny_srq_depth(3));
    self->options.backlog_limit = BACKLOG;
    rdk_conn *flooded = join(self);
    rdk_poller *poller = poller_of(flooded);
    CHECK_OK(rdk_poller_watch(poller, flooded, 0));
    CHECK_OK(rdk_poller_add_listener(poller, self->listener, NULL));
    meet(self);

    if (self->way & PLAIN) {
        // Whether the flooder's end is reported is not the subject here.
        CHECK_OK(rdk_poller_remove(poller, flooded));
    }
    echo_until_closed(poller, 2);
    meet(self);

    int received = 0;
    ssize_t next;
    while ((next = rdk_peek(flooded, PATIENCE)) >= 0)
        RECV_PATTERN(flooded, len, received++);
    if (self->way & PLAIN) {
        CHECK_FAILS(next, RDK_ELOST, "backlog");
        CHECK(received * len <= BACKLOG + 2 * tiny_srq_depth(3) * 16 * KIB);
    } else {
        CHECK_EQ(next, RDK_ECLOSED);
    }
    tell(self, &received, sizeof received);
    (void)rdk_close(flooded);
    rdk_poller_close(poller);
}

static void flood_until_dropped(rdk_conn *conn) {
    for (int sent = 0;; sent++) {
        CHECK(sent < 100000);
        void *data = new_pattern(len, sent);
        int result = rdk_send(conn, data, len, PATIENCE);
        free(data);
        if (result != 0) {
            CHECK(result == RDK_ECLOSED || result == RDK_ELOST);
            return;
        }
    }
}

static void client(side *self) {
    server_address(self);
    rdk_conn *flood = self->index == FLOODER ? join(self) : NULL;
    meet(self);
    int sent = 0, received;
    if (flood && self->way & PLAIN)
        flood_until_dropped(flood);
    else if (flood)
        sent = send_until_blocked(flood, len);
    // One client is served during the flood, and one at its height.
    be_served(self);
    meet(self);
    (void)rdk_close(flood);
    hear(self, &received, sizeof received);
    if (flood && self->way & FRAMED)
        CHECK_EQ(received, sent);
}

void test(void) {
    len = 16 * KIB;
    run_group(BY_CM | ANY_WIRE | FLOODS, server, client, 2);
    len = 200;
    run_group(BY_TCP | ANY_WIRE | FLOODS, server, client, 2);
}
