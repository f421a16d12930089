// Sends between two atomics survive being retransmitted. Soft-RoCE never resends a fenced request that
// has a read or an atomic in flight behind it.
#include "serving.h"

enum { SENDS = 10 };

static void poster(side *self) {
    rdk_conn *conn = join(self);
    rdk_remote counter = hear_region(self);
    rdk_op ops[SENDS + 2];
    for (size_t i = 0; i < COUNT(ops); i++) {
        bool is_send = i >= 1 && i <= SENDS;
        ops[i] = (rdk_op){.kind = is_send ? RDK_OP_SEND : RDK_OP_FETCH_ADD, .tag = i, .remote = &counter};
    }
    CHECK_EQ(rdk_post(conn, ops, COUNT(ops)), COUNT(ops));
    meet(self);
    for (size_t i = 0; i < COUNT(ops); i++)
        EXPECT_COMPLETION(conn, i);
    CHECK_OK(rdk_close(conn));
}

// It has too few buffers for the sends, and is late.
static void target(side *self) {
    self->options.recv_depth = 4;
    rdk_conn *conn = join(self);
    rdk_region *region = offer_region(self, rdk_conn_domain(conn), sizeof(uint64_t));
    meet(self);
    sleep_ms(200);
    for (int i = 0; i < SENDS; i++)
        RECV_PATTERN(conn, 0, 0);
    close_after_peer(conn);
    rdk_region_close(region);
}

void test(void) {
    skip_on_iwarp("retries");
    run_pair(BY_CM | PLAIN, poster, target);
}
