// A sleeping receiver holds a framed sender up by credits alone. Where a sender can find no buffer, it is
// asked back within a millisecond, and retries without limit.
#include "verbs_view.h"

#include <malloc.h>

enum { LEN = 4000, MESSAGES = 2000, WINDOW = 32, CLIENTS = 4, RETRY_FOR_EVER = 7 };

static bool forbids_retries;

// With no retries, the first message that finds no buffer ends the connection.
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask) {
    if (forbids_retries)
        attributes->rnr_retry = 0;
    return REAL(ibv_modify_qp)(qp, attributes, mask);
}

static void sleeper(side *self) {
    forbids_retries = true;
    rdk_conn *conn = join(self);
    meet(self);
    for (int i = 0; i < MESSAGES; i++)
        RECV_PATTERN(conn, LEN, i);
    part(self, conn);
}

static void flooder(side *self) {
    forbids_retries = true;
    rdk_conn *conn = join(self);
    for (int i = 0; i < WINDOW; i++)
        SEND_PATTERN(conn, LEN, i);
    static const char message[LEN];
    size_t heap = mallinfo2().uordblks;
    for (int64_t end = now_ms() + 2000; now_ms() < end;)
        CHECK_EQ(rdk_send(conn, message, LEN, 1), RDK_ETIMEDOUT);
    CHECK(mallinfo2().uordblks < heap + 64 * KIB);
    meet(self);
    for (int i = WINDOW; i < MESSAGES; i++)
        SEND_PATTERN(conn, LEN, i);
    part(self, conn);
}

// However many a plain receiver has read, it then takes a burst of its depth without a call.
static void take_bursts(side *self) {
    forbids_retries = true;
    self->options.recv_depth = WINDOW;
    rdk_conn *conn = join(self);
    for (int round = 0; round < 2 * WINDOW; round++) {
        int count = round % 2 ? WINDOW : round / 2;
        for (int i = 0; i < count && !self->is_server; i++)
            SEND_PATTERN(conn, 8, i);
        CHECK_OK(rdk_flush(conn, PATIENCE));
        meet(self);
        for (int i = 0; i < count && self->is_server; i++)
            RECV_PATTERN(conn, 8, i);
        meet(self);
    }
    part(self, conn);
}

static void check_timers(side *self) {
    enum { CODE_OF_960_MICROSECONDS = 13 }; // and zero stands for 655 ms
    rdk_conn *conn = join(self);
    struct ibv_qp_attr got = attributes_of(conn);
    CHECK(got.min_rnr_timer > 0 && got.min_rnr_timer <= CODE_OF_960_MICROSECONDS);
    CHECK_EQ(got.rnr_retry, RETRY_FOR_EVER);
    part(self, conn);
}

// Together the senders have more credits than the queue has buffers. iWARP never retries, so there each
// is promised its own.
static void shared_sleeper(side *self) {
    rdk_domain_close(share_receives(self, tiny_srq_depth(CLIENTS)));
    rdk_conn *conns[CLIENTS];
    for (int c = 0; c < CLIENTS; c++)
        conns[c] = join(self);
    meet(self);
    sleep_ms(100);
    for (int c = 0; c < CLIENTS; c++)
        for (int i = 0; i < 2 * WINDOW; i++)
            RECV_PATTERN(conns[c], LEN, i);
    meet(self);
    for (int c = 0; c < CLIENTS; c++)
        CHECK_OK(rdk_close(conns[c]));
    rdk_srq_close(self->options.srq);
}

static void shared_flooder(side *self) {
    rdk_conn *conn = join(self);
    meet(self);
    for (int i = 0; i < 2 * WINDOW; i++)
        SEND_PATTERN(conn, LEN, i);
    part(self, conn);
}

void test(void) {
    need_verbs();
    run_pair(BY_CM | FRAMED, sleeper, flooder);
    run_pair(BY_CM | PLAIN, take_bursts, take_bursts);
    run_group(BY_CM | FRAMED, shared_sleeper, shared_flooder, CLIENTS);
    if (!on_iwarp())
        run_pair(EVERY_WAY, check_timers, check_timers);
}
