// A peer that is killed is found without any timer. A path that drops everything and closes nothing is
// found by one probe, and neither a flush nor a close vouches for what went into it.
#include "verbs_view.h"

enum { DEFAULT_KEEPALIVE_MS = 10000 };

static void killed(side *self) {
    self->options.keepalive_ms = RDK_OFF;
    rdk_conn *conn = join(self);
    meet(self);
    if (!self->is_server)
        crash();
    int64_t start = now_ms();
    CHECK_FAILS(rdk_peek(conn, PATIENCE), RDK_ELOST, "the peer is gone");
    printf("%s: lost after %lld ms\n", process_label, (long long)(now_ms() - start));
    rdk_close(conn);
}

// A probe leaves after half of the keepalive at the latest, so the retries must fit in the other half.
static void check_default_bound(side *self) {
    rdk_conn *conn = join(self);
    struct ibv_qp_attr got = attributes_of(conn);
    int64_t retries_ms = (INT64_C(4096) << got.timeout) * (got.retry_cnt + 1) / 1000000;
    CHECK(got.timeout > 0 && retries_ms <= DEFAULT_KEEPALIVE_MS / 2);
    part(self, conn);
}

static void bystander(side *self) {
    self->options.keepalive_ms = RDK_OFF;
    self->options.close_timeout_ms = A_WHILE;
    rdk_conn *conn = join(self);
    rdk_region *region = offer_region(self, rdk_conn_domain(conn), 8);
    meet(self);
    rdk_close(conn);
    rdk_region_close(region);
}

// The path dies with the first request after the hello.
static rdk_conn *join_doomed(side *self) {
    add_fault("silent=1");
    self->options.retry_ms = 400;
    return join(self);
}

static void idle(side *self) {
    self->options.keepalive_ms = 100;
    rdk_conn *conn = join_doomed(self);
    hear_region(self);
    CHECK_FAILS(rdk_peek(conn, PATIENCE), RDK_ELOST, "the peer no longer answers from soft0:1");
    rdk_close(conn);
    meet(self);
}

// By hand the number of hellos varies, so this end writes until its path is dead, and stays.
static void fall_silent(side *self) {
    add_fault("silent=100");
    self->options.retry_ms = 400;
    rdk_conn *conn = join(self);
    rdk_remote remote = hear_region(self);
    while (rdk_write(conn, "x", 1, &remote, 0, PATIENCE) == 0)
        ;
    meet(self);
    rdk_close(conn);
}

static void miss_the_peer(side *self) {
    self->options.keepalive_ms = 100;
    self->options.retry_ms = 400;
    rdk_conn *conn = join(self);
    rdk_region *region = offer_region(self, rdk_conn_domain(conn), 8);
    CHECK_FAILS(rdk_peek(conn, PATIENCE), RDK_ELOST, "the peer no longer answers");
    meet(self);
    rdk_close(conn);
    rdk_region_close(region);
}

static bool writes;

static void send_into_the_void(side *self) {
    self->options.keepalive_ms = RDK_OFF;
    self->options.close_timeout_ms = A_WHILE;
    rdk_conn *conn = join_doomed(self);
    rdk_remote remote = hear_region(self);
    rdk_op op = {.kind = writes ? RDK_OP_WRITE : RDK_OP_SEND, .data = "x", .len = 1, .remote = &remote};
    CHECK_EQ(rdk_post(conn, &op, 1), 1);
    CHECK(rdk_flush(conn, A_WHILE) < 0);
    CHECK(rdk_close(conn) < 0);
    meet(self);
}

void test(void) {
    need_verbs();
    run_pair(BY_LISTENER | FRAMED, killed, killed);
    if (!on_iwarp())
        run_pair(ANY_SETUP | FRAMED, check_default_bound, check_default_bound);
    if (on_real_device())
        return;
    run_pair(BY_LISTENER | FRAMED, bystander, idle);
    run_pair(BY_HAND | FRAMED, miss_the_peer, fall_silent);
    run_pair(BY_CM | FRAMED, bystander, send_into_the_void);
    writes = true;
    run_pair(BY_CM | FRAMED, bystander, send_into_the_void);
}
