// After rdk_close_start a poller reports only the end, whatever was left unread, and the peer still gets
// what was posted.
#include "serving.h"

static size_t len_of(const side *self) {
    return self->way & PLAIN ? 16 * KIB : MIB;
}

static void closer(side *self) {
    rdk_conn *conn = join(self);
    rdk_poller *poller = poller_of(conn);
    EXPECT_EVENT(poller, RDK_EVENT_READABLE);
    void *message = new_pattern(len_of(self), 1);
    CHECK_EQ(rdk_post(conn, &(rdk_op){.kind = RDK_OP_SEND, .data = message, .len = len_of(self)}, 1), 1);
    CHECK_OK(rdk_close_start(conn));
    meet(self);
    EXPECT_EVENT(poller, RDK_EVENT_CLOSED);
    CHECK_OK(rdk_close(conn));
    rdk_poller_close(poller);
    free(message);
}

static void reader(side *self) {
    rdk_conn *conn = join(self);
    SEND_PATTERN(conn, 8, 0);
    meet(self);
    RECV_PATTERN(conn, len_of(self), 1);
    close_after_peer(conn);
}

// A muted connection still reports its end. Its last message then has no one to be answered to.
static void late_closer(side *self) {
    rdk_conn *conn = join(self);
    rdk_poller *poller = poller_of(conn);
    CHECK_OK(rdk_poller_watch(poller, conn, 0));
    EXPECT_EVENT(poller, RDK_EVENT_CLOSED);
    CHECK_OK(rdk_poller_watch(poller, conn, RDK_EVENT_READABLE));
    EXPECT_EVENT(poller, RDK_EVENT_READABLE);
    CHECK_EQ(rdk_reserve(conn, 1, &(void *){0}, 0), RDK_ECLOSED);
    CHECK_OK(rdk_close_start(conn));
    EXPECT_EVENT(poller, RDK_EVENT_CLOSED);
    CHECK_OK(rdk_close(conn));
    rdk_poller_close(poller);
}

static void leaver(side *self) {
    rdk_conn *conn = join(self);
    SEND_PATTERN(conn, 8, 0);
    CHECK_OK(rdk_close(conn));
}

void test(void) {
    run_pair(BY_LISTENER | ANY_WIRE, closer, reader);
    run_pair(BY_CM | ANY_WIRE, late_closer, leaver);
}
