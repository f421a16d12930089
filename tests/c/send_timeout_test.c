// A send that times out never arrives, not even in part, and all that succeeded do.
#include "harness.h"

// The server makes no call until the client's sends have stalled.
static void half_sent_server(side *self) {
    rdk_conn *conn = join(self);
    RECV_PATTERN(conn, 10, 1);
    meet(self);
    meet(self);
    RECV_PATTERN(conn, 400 * KIB, 3);
    CHECK_EQ(rdk_peek(conn, 0), RDK_ETIMEDOUT);
    part(self, conn);
}

static void half_sent_client(side *self) {
    rdk_conn *conn = join(self);
    void *data = new_pattern(4 * MIB, 2);
    SEND_PATTERN(conn, 10, 1);
    meet(self);
    for (int i = 0; i < 2; i++) {
        int64_t start = now_ms();
        CHECK_EQ(rdk_send(conn, data, 4 * MIB, 100), RDK_ETIMEDOUT);
        CHECK(now_ms() - start >= 100);
    }
    free(data);
    meet(self);
    SEND_PATTERN(conn, 400 * KIB, 3);
    part(self, conn);
}

static size_t size_for(const side *self) {
    return self->way & PLAIN ? 5000 : 50000;
}

static void would_block_server(side *self) {
    rdk_conn *conn = join(self);
    int sent;
    meet(self);
    hear(self, &sent, sizeof sent);
    for (int i = 0; i < sent; i++)
        RECV_PATTERN(conn, size_for(self), i);
    RECV_PATTERN(conn, 7, sent);
    part(self, conn);
}

static void would_block_client(side *self) {
    rdk_conn *conn = join(self);
    char data[50000];
    int sent = -1, result;
    meet(self);
    do {
        CHECK(++sent < 10000);
        fill_pattern(data, size_for(self), sent);
    } while ((result = rdk_send(conn, data, size_for(self), 0)) == 0);
    CHECK_EQ(result, RDK_ETIMEDOUT);
    CHECK(sent > 0);
    tell(self, &sent, sizeof sent);
    SEND_PATTERN(conn, 7, sent);
    part(self, conn);
}

void test(void) {
    run_pair(ANY_SETUP | FRAMED, half_sent_server, half_sent_client);
    run_pair(EVERY_WAY | FLOODS, would_block_server, would_block_client);
}
