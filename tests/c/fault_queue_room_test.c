// Neither the send queue nor the completion queue ever overflows: not with every kind of request in a queue
// of 4, and not with many full connections that nobody polls.
#include "serving.h"
#include "sharing.h"

enum { DEPTH = 4, CONNECTIONS = 24, WINDOW = 8, LAST_PSN = (1 << 24) - 1 };

static int rounds(void) {
    return on_real_device() ? 60 : 600;
}

// The embedded device starts its queue's counters just below their wrap-around by itself.
static rdk_conn *join_below_wrap_around(side *self) {
    if (!(self->way & BY_HAND))
        return join(self);
    rdk_qp *qp;
    CHECK_OK(rdk_qp_create(&self->options, &qp));
    CHECK_OK(rdk_qp_set_psn(qp, LAST_PSN - 20));
    return finish_by_hand(qp, self->links[0]);
}

// Small sends go unsignalled and transfers signalled, and credits, probes and flushes come between them.
static void mix(side *self) {
    add_limits("queue-depth=8");
    self->options.send_depth = self->options.recv_depth = DEPTH;
    self->options.keepalive_ms = 2;
    self->options.retry_ms = PATIENCE;
    rdk_conn *conn = join_below_wrap_around(self);
    rdk_region *region = offer_region(self, rdk_conn_domain(conn), 64);
    rdk_remote remote = hear_region(self);
    uint64_t word = 0;
    for (int round = 0; round < rounds(); round++) {
        int sends = round % 7, posts = round % (DEPTH + 1);
        for (int i = 0; i < posts; i++) {
            rdk_op op = {.kind = (round + i) % 3 ? RDK_OP_WRITE : RDK_OP_READ, .tag = i, .remote = &remote};
            op.data = op.buffer = &word, op.len = sizeof word;
            CHECK_EQ(rdk_post(conn, &op, 1), 1);
        }
        for (int i = 0; i < sends; i++)
            SEND_PATTERN(conn, i * i * i * 100, round);
        for (int i = 0; i < sends; i++)
            RECV_PATTERN(conn, i * i * i * 100, round);
        for (int i = 0; i < posts; i++)
            EXPECT_COMPLETION(conn, i);
        if (round % 11 == 0)
            CHECK_OK(rdk_flush(conn, PATIENCE));
    }
    part(self, conn);
    rdk_region_close(region);
}

// Each connection has a full window of messages and a full queue of writes to report when it is first polled.
static void pile_up(side *self) {
    self->options.send_depth = self->options.recv_depth = WINDOW;
    self->options.buffer_size = 64;
    CHECK_OK(rdk_domain_open(self->host, NULL, &self->options.domain));
    rdk_region *region = offer_region(self, self->options.domain, 64);
    rdk_remote remote = hear_region(self);
    rdk_poller *poller = poller_of(NULL);
    rdk_conn *conns[CONNECTIONS];
    for (int c = 0; c < CONNECTIONS; c++) {
        conns[c] = join(self);
        CHECK_OK(rdk_poller_add(poller, conns[c], NULL));
    }
    for (int turn = 0; turn < 2; turn++) {
        for (int c = 0; c < CONNECTIONS; c++) {
            for (int i = 0; i < WINDOW; i++) {
                rdk_op write = {.kind = RDK_OP_WRITE, .tag = i, .data = "x", .len = 1, .remote = &remote};
                if (turn == self->is_server)
                    SEND_PATTERN(conns[c], 8, i);
                else
                    CHECK_EQ(rdk_post(conns[c], &write, 1), 1);
            }
        }
        meet(self);
    }
    for (int c = 0; c < CONNECTIONS; c++) {
        for (int i = 0; i < WINDOW; i++) {
            RECV_PATTERN(conns[c], 8, i);
            EXPECT_COMPLETION(conns[c], i);
        }
        part(self, conns[c]);
    }
    rdk_poller_close(poller);
    rdk_region_close(region);
    rdk_domain_close(self->options.domain);
}

void test(void) {
    run_pair(BY_CM | BY_HAND | FRAMED, mix, mix);
    run_pair(BY_CM | FRAMED, pile_up, pile_up);
}
