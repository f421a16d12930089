// A send that would block is followed by one WRITABLE event, once the peer has made room.
#include "serving.h"

static const size_t LEN = 4000;

static void sender(side *self) {
    rdk_conn *conn = join(self);
    rdk_poller *poller = poller_of(conn);
    for (int round = 0; round < 2; round++) {
        int sent = send_until_blocked(conn, LEN), result;
        void *next = new_pattern(LEN, sent);
        while ((result = rdk_send(conn, next, LEN, 0)) == 0)
            fill_pattern(next, LEN, ++sent);
        CHECK_EQ(result, RDK_ETIMEDOUT);
        tell(self, &sent, sizeof sent);

        EXPECT_EVENT(poller, RDK_EVENT_WRITABLE);
        EXPECT_NO_EVENT(poller);
        CHECK_OK(rdk_send(conn, next, LEN, 0));
        free(next);
        meet(self);
    }
    CHECK_OK(rdk_close(conn));
    rdk_poller_close(poller);
}

static void receiver(side *self) {
    rdk_conn *conn = join(self);
    for (int round = 0; round < 2; round++) {
        int sent;
        hear(self, &sent, sizeof sent);
        for (int i = 0; i <= sent; i++)
            RECV_PATTERN(conn, LEN, i);
        meet(self);
    }
    close_after_peer(conn);
}

void test(void) {
    run_pair(BY_CM | ANY_WIRE | FLOODS, sender, receiver);
}
