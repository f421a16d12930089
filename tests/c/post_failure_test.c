// A bad operation is refused before it is posted, and each posted one completes once, whatever happens.
#include "serving.h"

enum { SIZE = 64, OPS = 8 };

static const char bytes[4 << 20];

static void expect_failures(rdk_conn *conn, int code) {
    for (int i = 0; i < OPS; i++) {
        rdk_completion done;
        CHECK_EQ(rdk_poll(conn, &done, 1, PATIENCE), 1);
        CHECK_EQ(done.tag, i);
        CHECK_EQ(done.status, code);
    }
    ssize_t end = rdk_poll(conn, &(rdk_completion){0}, 1, 0);
    CHECK(end == RDK_ELOST || end == code);
    CHECK(rdk_close(conn) < 0);
}

static void post_copies(rdk_conn *conn, rdk_op op) {
    rdk_op ops[OPS];
    for (op.tag = 0; op.tag < OPS; op.tag++)
        ops[op.tag] = op;
    CHECK_EQ(rdk_post(conn, ops, OPS), OPS);
}

static void revoking_target(side *self) {
    rdk_conn *conn = join(self);
    rdk_region *region = offer_region(self, rdk_conn_domain(conn), SIZE);
    meet(self);
    rdk_region_close(region);
    meet(self);
    meet(self);
    (void)rdk_close(conn);
}

static void writer(side *self) {
    rdk_conn *conn = join(self);
    rdk_remote remote = hear_region(self);
    rdk_op write = {.kind = RDK_OP_WRITE, .tag = 1, .data = bytes, .len = SIZE, .remote = &remote};

    rdk_op batch[] = {write, write, write};
    batch[1].offset = 1;
    CHECK_EQ(rdk_post(conn, batch, 3), 1);
    CHECK_EQ(rdk_post(conn, batch + 1, 2), RDK_EACCESS);
    rdk_op odd = {.kind = RDK_OP_FETCH_ADD, .remote = &remote, .offset = 4};
    CHECK_FAILS(rdk_post(conn, &odd, 1), on_iwarp() ? RDK_ENOTSUP : RDK_EINVAL, "atomic");
    CHECK_FAILS(rdk_post(conn, &(rdk_op){.kind = 99}, 1), RDK_EINVAL, "99");
    EXPECT_COMPLETION(conn, 1);
    CHECK_EQ(rdk_poll(conn, &(rdk_completion){0}, 1, 0), RDK_ETIMEDOUT);

    meet(self);
    meet(self);
    post_copies(conn, write);
    expect_failures(conn, RDK_EACCESS);
    meet(self);
}

static void dying_receiver(side *self) {
    join(self);
    meet(self);
    crash();
}

static void sender(side *self) {
    rdk_conn *conn = join(self);
    post_copies(conn, (rdk_op){.kind = RDK_OP_SEND, .data = bytes, .len = sizeof bytes});
    meet(self);
    expect_failures(conn, RDK_ELOST);
}

void test(void) {
    run_pair(BY_CM | ANY_WIRE, revoking_target, writer);
    run_pair(BY_LISTENER | FRAMED, dying_receiver, sender);
}
