// A message that lands between the last empty poll and the arming, and so raises no event, still wakes a
// receive, a poller and the program's own epoll.
#include "verbs_view.h"

#include <poll.h>

static struct ibv_context_ops device;
static side *trap; // the next arming is held up until the peer's message has landed

static int arm_too_late(struct ibv_cq *cq, int solicited_only) {
    if (trap) {
        meet(trap);
        meet(trap);
        trap = NULL;
    }
    return device.req_notify_cq(cq, solicited_only);
}

static void wait_in_a_call(rdk_conn *conn) {
    CHECK_EQ(rdk_peek(conn, PATIENCE), 8);
}

static void wait_in_a_poller(rdk_conn *conn) {
    rdk_poller *poller = poller_of(conn);
    EXPECT_EVENT(poller, RDK_EVENT_READABLE);
    rdk_poller_close(poller);
}

static void wait_on_the_descriptor(rdk_conn *conn) {
    rdk_poller *poller = poller_of(conn);
    struct pollfd readable = {.fd = (int)CHECK_OK(rdk_poller_fd(poller)), .events = POLLIN};
    while (rdk_poller_wait(poller, &(rdk_event){0}, 1, 0) == RDK_ETIMEDOUT)
        CHECK_EQ(poll(&readable, 1, PATIENCE), 1);
    rdk_poller_close(poller);
}

static void (*wait_for_message)(rdk_conn *);

static void waiter(side *self) {
    struct ibv_context_ops *calls = device_calls(self);
    device = *calls;
    calls->req_notify_cq = arm_too_late;
    self->options.keepalive_ms = RDK_OFF; // no timer may cover for it
    rdk_conn *conn = join(self);
    // The first message uses up the handshake's arming, and the pause collects its event.
    RECV_PATTERN(conn, 8, 0);
    CHECK_EQ(rdk_peek(conn, 0), RDK_ETIMEDOUT);
    trap = self;
    int64_t start = now_ms();
    wait_for_message(conn);
    CHECK(!trap && now_ms() - start < PATIENCE);
    RECV_PATTERN(conn, 8, 1);
    part(self, conn);
}

static void sender(side *self) {
    self->options.keepalive_ms = RDK_OFF;
    rdk_conn *conn = join(self);
    SEND_PATTERN(conn, 8, 0);
    meet(self);
    SEND_PATTERN(conn, 8, 1);
    CHECK_OK(rdk_flush(conn, PATIENCE));
    meet(self);
    part(self, conn);
}

void test(void) {
    need_verbs();
    void (*waits[])(rdk_conn *) = {wait_in_a_call, wait_in_a_poller, wait_on_the_descriptor};
    for (size_t i = 0; i < COUNT(waits); i++) {
        wait_for_message = waits[i];
        run_pair(BY_CM | ANY_WIRE, waiter, sender);
    }
}
