// A blocked send keeps receiving, so both sides may send first, up to the backlog limit.
#include "harness.h"

static void send_then_receive(side *self) {
    const int count = 400;
    rdk_conn *conn = join(self);
    for (int i = 0; i < count; i++)
        SEND_PATTERN(conn, i * 7, i + self->is_server);
    if (self->way & FRAMED)
        SEND_PATTERN(conn, 3 * MIB + 1, self->is_server);
    for (int i = 0; i < count; i++)
        RECV_PATTERN(conn, i * 7, i + !self->is_server);
    if (self->way & FRAMED)
        RECV_PATTERN(conn, 3 * MIB + 1, !self->is_server);
    part(self, conn);
}

static void past_the_backlog(side *self) {
    static char data[4 * MIB];
    self->options.backlog_limit = 64 * KIB;
    rdk_conn *conn = join(self);
    CHECK_EQ(rdk_send(conn, data, sizeof data, 300), RDK_ETIMEDOUT);
    meet(self);
    // The limit bounds what is unread, not the size of a message that is being read.
    for (int turn = 0; turn < 2; turn++) {
        if (turn == self->is_server)
            SEND_PATTERN(conn, MIB, turn);
        else
            RECV_PATTERN(conn, MIB, turn);
    }
    part(self, conn);
}

void test(void) {
    run_pair(EVERY_WAY | FLOODS, send_then_receive, send_then_receive);
    run_pair(BY_CM | FRAMED, past_the_backlog, past_the_backlog);
}
