// A full queue takes part of a batch and then would block, and polling makes room. Nothing is lost when
// hundreds of operations stay in flight.
#include "serving.h"

enum { TOTAL = 1500 };

static int depth;

static void target(side *self) {
    rdk_conn *conn = join(self);
    rdk_region *region = offer_region(self, rdk_conn_domain(conn), sizeof(uint64_t));
    close_after_peer(conn);
    CHECK_EQ(*(uint64_t *)rdk_region_data(region), on_iwarp() ? 0 : TOTAL);
    rdk_region_close(region);
}

static void poster(side *self) {
    self->options.send_depth = depth;
    rdk_conn *conn = join(self);
    rdk_remote counter = hear_region(self);
    static rdk_op ops[TOTAL];
    for (int i = 0; i < TOTAL; i++)
        ops[i] = (rdk_op){.kind = small_fetch(), .tag = i, .remote = &counter, .value = 1};

    ssize_t posted = rdk_post(conn, ops, TOTAL);
    CHECK_EQ(posted, depth);
    // Operations that are done but not polled still count.
    CHECK_OK(rdk_flush(conn, PATIENCE));
    CHECK_EQ(rdk_post(conn, ops + posted, 1), RDK_ETIMEDOUT);

    for (ssize_t polled = 0; polled < TOTAL;) {
        rdk_completion done[7];
        ssize_t count = CHECK_OK(rdk_poll(conn, done, COUNT(done), PATIENCE));
        for (ssize_t i = 0; i < count; i++, polled++) {
            CHECK_OK(done[i].status);
            CHECK_EQ(done[i].tag, polled);
            CHECK_EQ(done[i].value, on_iwarp() ? 0 : polled);
        }
        if (posted < TOTAL)
            posted += CHECK_OK(rdk_post(conn, ops + posted, TOTAL - posted));
        CHECK(posted == TOTAL || posted - polled == depth);
    }
    CHECK_OK(rdk_close(conn));
}

void test(void) {
    depth = 4;
    run_pair(BY_CM | ANY_WIRE, target, poster);
    depth = 500;
    run_pair(BY_TCP | ANY_WIRE, target, poster);
}
