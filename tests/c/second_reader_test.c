// A reader that waits for its turn is woken when the one before it fails: here that one's message is given
// up, and the next is too large for it.
#include "broken_peer.h"

#include <pthread.h>

// The two readers race for the news, and only one order needs the wake-up.
enum { ROUNDS = 40, SHORT = 1000, LONG = 2000, PART = 100, SETTLE_MS = 5 };

static rdk_conn *conn;
static bool first_has_failed;

static void *read_short(void *unused) {
    char buffer[SHORT];
    ssize_t len = rdk_recv(conn, buffer, sizeof buffer, RDK_FOREVER);
    CHECK(len == RDK_EMSGSIZE || len == 0);
    first_has_failed = len < 0;
    return unused;
}

static void *read_long(void *unused) {
    char buffer[LONG];
    CHECK_EQ(rdk_recv(conn, buffer, sizeof buffer, RDK_FOREVER), LONG);
    return unused;
}

static void finish(pthread_t thread) {
    CHECK_EQ(pthread_timedjoin_np(thread, NULL, &(struct timespec){time(NULL) + PATIENCE / 2000, 0}), 0);
}

static void readers(side *self) {
    self->options.keepalive_ms = self->options.spin_us = RDK_OFF;
    conn = join_raw(self);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t first, second;
        CHECK_EQ(pthread_create(&first, NULL, read_short, NULL), 0);
        meet(self);
        sleep_ms(SETTLE_MS);
        CHECK_EQ(pthread_create(&second, NULL, read_long, NULL), 0);
        sleep_ms(SETTLE_MS);
        meet(self);
        finish(second);
        // The first may have come too late for the long message, so an empty one follows.
        meet(self);
        finish(first);
        if (first_has_failed)
            CHECK_EQ(rdk_recv(conn, NULL, 0, PATIENCE), 0);
    }
    meet(self);
    rdk_close(conn);
}

static void sender(side *self) {
    static const char zeros[LONG];
    conn = join_raw(self);
    for (int round = 0; round < ROUNDS; round++) {
        CHECK_OK(send_frame(conn, frame_header(MESSAGE, 0, SHORT), zeros, PART));
        meet(self);
        meet(self);
        CHECK_OK(send_frame(conn, frame_header(MESSAGE, 0, LONG), zeros, LONG));
        meet(self);
        CHECK_OK(send_frame(conn, frame_header(MESSAGE, 0, 0), zeros, 0));
    }
    meet(self);
    rdk_close(conn);
}

void test(void) {
    run_pair(BY_HAND | FRAMED, readers, sender);
}
