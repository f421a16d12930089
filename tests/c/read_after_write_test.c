// A read does not overtake the write before it. Two clients each write a count and then read the other's, so
// no two such rounds can both miss the other's write.
#include "serving.h"

enum { MOST = 200000, CACHE_LINE = 64 };

static uint32_t seen[2][MOST];

static uint32_t rounds(void) {
    return on_real_device() || has_profile() || getenv("RDMAKIT_TEST_CHECKER") ? 200 : MOST;
}

// A Gray code changes one bit at a time, so a read that meets a write gives one of the two counts.
static uint32_t to_gray(uint32_t count) {
    return count ^ count >> 1;
}

static uint32_t from_gray(uint32_t code) {
    return code ? code ^ from_gray(code >> 1) : 0;
}

static void server(side *self) {
    CHECK_OK(rdk_domain_open(self->host, &self->options, &self->options.domain));
    rdk_conn *first = join(self), *second = join(self);
    rdk_region *region = offer_region(self, self->options.domain, 2 * CACHE_LINE);
    meet(self);
    for (int i = 0; i < 2; i++)
        CHECK_EQ(rdk_recv(i ? second : first, seen[i], sizeof seen[i], PATIENCE), rounds() * sizeof **seen);
    // seen[c][n] is what client c read after it wrote n + 1. The earliest round that it missed is the test.
    for (uint32_t n = 0; n < rounds(); n++)
        CHECK(seen[0][n] == rounds() || seen[1][seen[0][n]] > n);
    close_after_peer(first);
    close_after_peer(second);
    rdk_region_close(region);
    rdk_domain_close(self->options.domain);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    rdk_remote remote = hear_region(self);
    meet(self);
    for (uint32_t n = 0; n < rounds(); n++) {
        uint32_t code = to_gray(n + 1);
        CHECK_OK(rdk_write(conn, &code, sizeof code, &remote, self->index * CACHE_LINE, PATIENCE));
        CHECK_OK(rdk_read(conn, &seen[0][n], sizeof code, &remote, !self->index * CACHE_LINE, PATIENCE));
    }
    for (uint32_t n = 0; n < rounds(); n++)
        seen[0][n] = from_gray(seen[0][n]);
    CHECK_OK(rdk_send(conn, seen[0], rounds() * sizeof **seen, PATIENCE));
    CHECK_OK(rdk_close(conn));
}

void test(void) {
    run_group(BY_CM | FRAMED, server, client, 2);
}
