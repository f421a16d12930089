// Posted work sees what an earlier read has put in its memory, whatever the sizes and wherever that memory
// is.
#include "serving.h"

enum { LONGEST = 40000, COPY = 2 * LONGEST, SIZE = 3 * LONGEST };

static const size_t LENS[] = {8, 200, LONGEST};

static void target(side *self) {
    rdk_conn *conn = join(self);
    rdk_region *region = offer_region(self, rdk_conn_domain(conn), SIZE);
    char *data = rdk_region_data(region);
    fill_pattern(data, LONGEST, 1);
    fill_pattern(data + LONGEST, LONGEST, 2);
    meet(self);
    for (size_t turn = 0; turn < 2 * COUNT(LENS); turn++) {
        RECV_PATTERN(conn, LENS[turn / 2], 2);
        CHECK_PATTERN(data + COPY, LENS[turn / 2], 2);
        meet(self);
    }
    close_after_peer(conn);
    rdk_region_close(region);
}

static void relay(rdk_conn *conn, const rdk_remote *remote, char *memory, size_t len) {
    memset(memory, 0, len);
    const rdk_op ops[] = {
        {.kind = RDK_OP_READ, .tag = 0, .buffer = memory, .len = 8, .remote = remote},
        {.kind = RDK_OP_READ, .tag = 1, .buffer = memory, .len = len, .remote = remote, .offset = LONGEST},
        {.kind = RDK_OP_WRITE, .tag = 2, .data = memory, .len = len, .remote = remote, .offset = COPY},
        {.kind = RDK_OP_SEND, .tag = 3, .data = memory, .len = len},
    };
    CHECK_EQ(rdk_post(conn, ops, COUNT(ops)), COUNT(ops));
    for (size_t tag = 0; tag < COUNT(ops); tag++)
        EXPECT_COMPLETION(conn, tag);
    CHECK_PATTERN(memory, len, 2);
}

static void poster(side *self) {
    rdk_conn *conn = join(self);
    rdk_remote remote = hear_region(self);
    rdk_region *region;
    CHECK_OK(rdk_region_alloc(rdk_conn_domain(conn), LONGEST, 0, &region));
    static char unregistered[LONGEST];
    meet(self);
    for (size_t turn = 0; turn < 2 * COUNT(LENS); turn++) {
        relay(conn, &remote, turn % 2 ? unregistered : rdk_region_data(region), LENS[turn / 2]);
        meet(self);
    }
    CHECK_OK(rdk_close(conn));
    rdk_region_close(region);
}

void test(void) {
    run_pair(BY_CM | FRAMED, target, poster);
}
