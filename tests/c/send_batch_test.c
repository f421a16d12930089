// A batch arrives as separate messages, in order. On the framed wire, small ones share a work request.
#include "serving.h"

enum { SMALL = 100, TOTAL = 600 };

static size_t len_of(const side *self, int i) {
    if (i < SMALL)
        return i % 20;
    return self->way & FRAMED && i % 100 == 0 ? 50 * KIB : (size_t)i * 131 % 5000;
}

static void sender(side *self) {
    rdk_conn *conn = join(self);
    struct iovec messages[TOTAL];
    for (int i = 0; i < TOTAL; i++)
        messages[i] = (struct iovec){new_pattern(len_of(self, i), i), len_of(self, i)};

    uint64_t before = counters_of(conn).work_requests;
    CHECK_EQ(rdk_send_batch(conn, messages, SMALL, PATIENCE), SMALL);
    CHECK_EQ(counters_of(conn).work_requests - before, self->way & FRAMED ? 1 : SMALL);

    // The peer is not reading yet, so only a part fits.
    ssize_t sent = SMALL;
    if (self->way & FRAMED) {
        sent += CHECK_OK(rdk_send_batch(conn, messages + sent, TOTAL - sent, 0));
        CHECK(sent > SMALL && sent < TOTAL);
        meet(self);
    }
    CHECK_EQ(rdk_send_batch(conn, messages + sent, TOTAL - sent, PATIENCE), TOTAL - sent);
    CHECK_EQ(counters_of(conn).messages_sent, TOTAL);
    CHECK_OK(rdk_close(conn));
    for (int i = 0; i < TOTAL; i++)
        free(messages[i].iov_base);
}

static void receiver(side *self) {
    rdk_conn *conn = join(self);
    if (self->way & FRAMED)
        meet(self);
    for (int i = 0; i < TOTAL; i++)
        RECV_PATTERN(conn, len_of(self, i), i);
    close_after_peer(conn);
}

void test(void) {
    run_pair(BY_LISTENER | ANY_WIRE | FLOODS, sender, receiver);
}
