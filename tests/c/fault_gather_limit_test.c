// Peers that leave large messages unfinished cannot fill a poller's memory. The one that holds the most
// pays with its connection, even if another crosses the limit.
#include "serving.h"

enum { LIMIT = 8 << 20, ENDLESS = 64 << 20, HOARD = 6 << 20, HONEST = 4 << 20, FRAME = 16 * 1024 };

static char zeros[ENDLESS];

static void server(side *self) {
    self->options.gather_limit = LIMIT;
    rdk_conn *hoarder = join(self), *honest = join(self), *next = join(self), *endless = join(self);
    rdk_poller *poller = poller_of(hoarder);
    // The hoarder's message stalls below the limit, which is no fault yet.
    while (!has_news(self))
        CHECK_EQ(rdk_poller_wait(poller, &(rdk_event){0}, 1, 1), RDK_ETIMEDOUT);
    meet(self);

    CHECK_EQ(rdk_peek(honest, PATIENCE), HONEST);
    RECV_PATTERN(honest, HONEST, 1);
    EXPECT_EVENT(poller, RDK_EVENT_CLOSED);
    CHECK_FAILS(rdk_peek(hoarder, 0), RDK_ELOST, "passed the 8388608 bytes of options.gather_limit");
    rdk_close(hoarder);

    // Both of those have given their room back.
    CHECK_EQ(rdk_peek(next, PATIENCE), HOARD);
    RECV_PATTERN(next, HOARD, 2);

    CHECK_OK(rdk_poller_add(poller, endless, NULL));
    EXPECT_EVENT(poller, RDK_EVENT_CLOSED);
    CHECK_FAILS(rdk_peek(endless, 0), RDK_ELOST, "gather_limit");
    rdk_close(endless);

    // A message that a call is reading needs no room.
    RECV_PATTERN(honest, 2 * LIMIT, 3);
    part(self, honest);
    part(self, next);
    rdk_poller_close(poller);
}

static void client(side *self) {
    rdk_conn *hoarder = join(self), *honest = join(self), *next = join(self), *endless = join(self);
    // Posted work advances only in calls on its connection.
    CHECK_EQ(rdk_post(hoarder, &(rdk_op){.kind = RDK_OP_SEND, .data = zeros, .len = ENDLESS}, 1), 1);
    while (counters_of(hoarder).work_requests < HOARD / FRAME)
        CHECK_EQ(rdk_poll(hoarder, &(rdk_completion){0}, 1, 0), RDK_ETIMEDOUT);
    meet(self);
    SEND_PATTERN(honest, HONEST, 1);
    SEND_PATTERN(next, HOARD, 2);
    CHECK_EQ(rdk_send(endless, zeros, ENDLESS, PATIENCE), RDK_ELOST);
    SEND_PATTERN(honest, 2 * LIMIT, 3);
    part(self, honest);
    part(self, next);
    rdk_close(hoarder);
    rdk_close(endless);
}

void test(void) {
    run_pair(BY_CM | FRAMED, server, client);
}
