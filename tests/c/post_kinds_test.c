// One batch holds every kind of operation. They run and complete in order, each with its tag and value.
#include "serving.h"

enum { NUMBER = 0, FIRST = 8, LEN = 100001, SECOND = FIRST + LEN, SIZE = SECOND + LEN };

static const uint32_t IMMEDIATE = 0xfedc0102;
static bool in_region;

static void target(side *self) {
    rdk_conn *conn = join(self);
    rdk_region *region = offer_region(self, rdk_conn_domain(conn), SIZE);
    char *data = rdk_region_data(region);

    rdk_completion written;
    CHECK_EQ(rdk_poll(conn, &written, 1, PATIENCE), 1);
    CHECK(written.from_peer && written.status == 0);
    CHECK_EQ(written.tag, IMMEDIATE);
    CHECK_PATTERN(data + FIRST, LEN, 1);
    CHECK_PATTERN(data + SECOND, LEN, 1);

    RECV_PATTERN(conn, 1000, 1);
    CHECK_EQ(*(uint64_t *)(data + NUMBER), 100);
    RECV_PATTERN(conn, 5, 2);
    close_after_peer(conn);
    rdk_region_close(region);
}

static void poster(side *self) {
    rdk_conn *conn = join(self);
    rdk_remote remote = hear_region(self);
    char *from = new_pattern(2 * LEN, 1), *to = from + LEN;
    rdk_region *region = NULL;
    if (in_region)
        CHECK_OK(rdk_region_register(rdk_conn_domain(conn), from, 2 * LEN, 0, &region));

    rdk_op ops[] = {
        {.kind = RDK_OP_WRITE, .data = from, .len = LEN, .offset = FIRST},
        {.kind = RDK_OP_READ, .buffer = to, .len = LEN, .offset = FIRST},
        {.kind = RDK_OP_FETCH_ADD, .offset = NUMBER, .value = 42},
        {.kind = RDK_OP_COMPARE_SWAP, .offset = NUMBER, .expected = 41, .value = 7},
        {.kind = RDK_OP_COMPARE_SWAP, .offset = NUMBER, .expected = 42, .value = 100},
        {.kind = RDK_OP_WRITE_IMMEDIATE, .data = from, .len = LEN, .offset = SECOND, .immediate = IMMEDIATE},
        {.kind = RDK_OP_SEND, .data = from, .len = 1000},
    };
    const uint64_t values[COUNT(ops)] = {LEN, LEN, 0, 42, 42, LEN, 1000};
    for (size_t i = 0; i < COUNT(ops); i++) {
        ops[i].tag = UINT64_MAX - i;
        ops[i].remote = &remote;
    }
    CHECK_EQ(rdk_post(conn, ops, COUNT(ops)), COUNT(ops));
    memset(ops, 0, sizeof ops);
    memset(&remote, 0, sizeof remote);
    SEND_PATTERN(conn, 5, 2);

    for (size_t i = 0; i < COUNT(ops); i++)
        CHECK_EQ(EXPECT_COMPLETION(conn, UINT64_MAX - i), values[i]);
    CHECK_EQ(rdk_poll(conn, &(rdk_completion){0}, 1, 0), RDK_ETIMEDOUT);
    CHECK_PATTERN(to, LEN, 1);
    CHECK_OK(rdk_close(conn));
    rdk_region_close(region);
    free(from);
}

static void target_on_srq(side *self) {
    share_receives(self, 0);
    target(self);
}

void test(void) {
    skip_on_iwarp("atomics or immediate data");
    run_pair(BY_LISTENER | ANY_WIRE, target, poster);
    in_region = true;
    run_pair(BY_CM | ANY_WIRE, target, poster);
    run_pair(BY_CM | ANY_WIRE, target_on_srq, poster);
}
