// A region that is closed under posted work lasts until that work completes, whatever overlaps it.
#include "harness.h"

enum { LEN = 4 * MIB, OVERLAPS = 8 };

static void sender(side *self) {
    rdk_conn *conn = join(self);
    rdk_region *owner, *overlaps[OVERLAPS];
    CHECK_OK(rdk_region_alloc(rdk_conn_domain(conn), LEN + OVERLAPS + 1, 0, &owner));
    char *start = rdk_region_data(owner), *message = start + OVERLAPS + 1;
    for (int i = 0; i < OVERLAPS; i++)
        CHECK_OK(rdk_region_register(rdk_conn_domain(conn), start + 1 + i, 1, 0, &overlaps[i]));
    fill_pattern(message, LEN, 1);

    CHECK_EQ(rdk_post(conn, &(rdk_op){.kind = RDK_OP_SEND, .data = message, .len = LEN}, 1), 1);
    for (int i = 0; i < OVERLAPS; i++)
        rdk_region_close(overlaps[i]);
    rdk_region_close(owner);
    meet(self);
    part(self, conn);
}

static void receiver(side *self) {
    rdk_conn *conn = join(self);
    meet(self);
    RECV_PATTERN(conn, LEN, 1);
    part(self, conn);
}

void test(void) {
    run_pair(BY_CM | FRAMED, receiver, sender);
}
