// Transfers and messages keep within a device's limits, and what it lacks is refused before it is posted.
#include "serving.h"
#include "sharing.h"

enum { SIZE = 256 * 1024, LARGEST_REQUEST = 64 * 1024, READS = 8 };

static const char *target_limits = "";

static void target(side *self) {
    static char memory[SIZE]; // which peers cannot map, so the target's device serves each request
    add_limits(target_limits);
    rdk_conn *conn = join(self);
    rdk_region *region = new_region(rdk_conn_domain(conn), memory, SIZE, RDK_REMOTE_READ | RDK_REMOTE_WRITE);
    fill_pattern(rdk_region_data(region), SIZE, 1);
    tell_region(self, region);
    part(self, conn);
    rdk_region_close(region);
}

static void read_deeper_than_the_target(side *self) {
    static char copy[SIZE];
    rdk_conn *conn = join(self);
    rdk_region *region = new_region(rdk_conn_domain(conn), copy, SIZE, 0);
    rdk_remote remote = hear_region(self);
    rdk_op reads[READS];
    for (size_t i = 0, len = SIZE / READS; i < READS; i++)
        reads[i] = (rdk_op){.kind = RDK_OP_READ,
                            .tag = i,
                            .buffer = copy + i * len,
                            .len = len,
                            .remote = &remote,
                            .offset = i * len};
    CHECK_EQ(rdk_post(conn, reads, READS), READS);
    for (int i = 0; i < READS; i++)
        EXPECT_COMPLETION(conn, i);
    CHECK_PATTERN(copy, SIZE, 1);
    part(self, conn);
    rdk_region_close(region);
}

static void post_alone(rdk_conn *conn, rdk_op op) {
    uint64_t before = counters_of(conn).work_requests;
    CHECK_EQ(rdk_post(conn, &op, 1), 1);
    CHECK_EQ(EXPECT_COMPLETION(conn, op.tag), op.len);
    CHECK_EQ(rdk_poll(conn, &(rdk_completion){0}, 1, 0), RDK_ETIMEDOUT);
    CHECK_EQ(counters_of(conn).work_requests - before, (op.len + LARGEST_REQUEST - 1) / LARGEST_REQUEST);
}

static void pass_the_largest_request(side *self) {
    static char memory[2][SIZE];
    add_limits("message=64K");
    self->options.keepalive_ms = RDK_OFF;
    rdk_conn *conn = join(self);
    rdk_region *region = new_region(rdk_conn_domain(conn), memory, sizeof memory, 0);
    rdk_remote remote = hear_region(self);
    const size_t lens[] = {LARGEST_REQUEST - 1, LARGEST_REQUEST, LARGEST_REQUEST + 1, SIZE - 1};
    for (size_t i = 0; i < COUNT(lens); i++) {
        fill_pattern(memory[0], lens[i], 10 + i);
        rdk_op op = {
            .tag = i, .data = memory[0], .buffer = memory[1], .len = lens[i], .remote = &remote, .offset = 1};
        op.kind = RDK_OP_WRITE;
        post_alone(conn, op);
        op.kind = RDK_OP_READ;
        post_alone(conn, op);
        CHECK_PATTERN(memory[1], lens[i], 10 + i);
    }
    part(self, conn);
    rdk_region_close(region);
}

static uint32_t inline_limit;

static void use_the_inline_limit(side *self) {
    char limit[32];
    snprintf(limit, sizeof limit, "inline=%u", inline_limit);
    add_limits(limit);
    rdk_conn *conn = join(self);
    uint32_t granted = info_of(conn).inline_size;
    CHECK(granted <= inline_limit && granted >= inline_limit * 3 / 4);
    for (size_t len = 0; len < 130; len++) {
        SEND_PATTERN(conn, len, len);
        RECV_PATTERN(conn, len, len);
    }
    part(self, conn);
}

static void lack_atomics(side *self) {
    add_limits("atomics=0");
    self->options.keepalive_ms = RDK_OFF;
    rdk_conn *conn = join(self);
    rdk_remote remote = hear_region(self);
    uint64_t before = counters_of(conn).work_requests, word;
    const char *words = "device soft0 does not support atomics";
    CHECK_FAILS(rdk_fetch_add(conn, &remote, 0, 1, NULL, PATIENCE), RDK_ENOTSUP, words);
    CHECK_FAILS(rdk_compare_swap(conn, &remote, 0, 0, 1, NULL, PATIENCE), RDK_ENOTSUP, words);
    CHECK_FAILS(rdk_post(conn, &(rdk_op){.kind = RDK_OP_FETCH_ADD, .remote = &remote}, 1), RDK_ENOTSUP,
                words);
    CHECK_FAILS(rdk_region_alloc(rdk_conn_domain(conn), 8, RDK_REMOTE_ATOMIC, &(rdk_region *){0}),
                RDK_ENOTSUP, words);
    CHECK_EQ(counters_of(conn).work_requests, before);
    CHECK_OK(rdk_read(conn, &word, sizeof word, &remote, 0, PATIENCE));
    CHECK_PATTERN(&word, sizeof word, 1);
    part(self, conn);
}

static void lack_shared_queues(side *self) {
    add_limits("srq=0");
    rdk_domain *domain;
    CHECK_OK(rdk_domain_open(self->host, NULL, &domain));
    CHECK_FAILS(rdk_srq_create(domain, NULL, &self->options.srq), RDK_ENOTSUP,
                "device soft0 does not support shared receive queues");
    rdk_domain_close(domain);
}

void test(void) {
    if (on_real_device())
        skip("only the embedded device has limits to set");
    run_pair(EVERY_WAY, target, pass_the_largest_request);
    run_pair(BY_CM | ANY_WIRE, target, lack_atomics);
    run_alone(BY_CM | FRAMED, lack_shared_queues);
    add_limits("read-depth=16");
    target_limits = "read-depth=2";
    run_pair(EVERY_WAY, target, read_deeper_than_the_target);
    run_pair(EVERY_WAY, read_deeper_than_the_target, target);
    for (inline_limit = 0; inline_limit <= 101; inline_limit += 101)
        run_pair(BY_CM | ANY_WIRE, use_the_inline_limit, use_the_inline_limit);
}
