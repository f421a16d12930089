// Lengths and offsets keep all of their 64 bits.
#include "serving.h"
#include "sharing.h"

#include <sys/mman.h>

enum { ALIAS = 2 << 20, TAIL = 4096 };
static const size_t wrap = (size_t)1 << 32, size = wrap + TAIL;

// Takes almost no memory: up to its tail it is one piece, mapped again and again.
static char *map_huge(void) {
    char *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int piece = memfd_create("piece", 0);
    CHECK(memory != MAP_FAILED && ftruncate(piece, ALIAS) == 0);
    for (char *at = memory; at < memory + wrap; at += ALIAS)
        CHECK(mmap(at, ALIAS, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, piece, 0) == at);
    close(piece);
    return memory;
}

static void target(side *self) {
    rdk_conn *conn = join(self);
    char *memory = map_huge();
    rdk_region *region = new_region(rdk_conn_domain(conn), memory, size, RDK_REMOTE_READ | RDK_REMOTE_WRITE);
    tell_region(self, region);
    RECV_PATTERN(conn, 0, 0);
    CHECK_PATTERN(memory, ALIAS, 1);
    CHECK_PATTERN(memory + wrap, TAIL, 2);
    part(self, conn);
    rdk_region_close(region);
}

static void writer(side *self) {
    rdk_conn *conn = join(self);
    char *memory = map_huge(), tail[TAIL];
    fill_pattern(memory, ALIAS, 1);
    fill_pattern(memory + wrap, TAIL, 2);
    rdk_region *region = new_region(rdk_conn_domain(conn), memory, size, 0);
    rdk_remote remote = hear_region(self);
    CHECK_FAILS(rdk_write(conn, memory, size, &remote, 1, PATIENCE), RDK_EACCESS, "4294971392 bytes");
    CHECK_EQ(
        rdk_post(conn, &(rdk_op){.kind = RDK_OP_WRITE, .data = memory, .len = size, .remote = &remote}, 1),
        1);
    CHECK_EQ(EXPECT_COMPLETION(conn, 0), size);
    CHECK_OK(rdk_read(conn, tail, TAIL, &remote, wrap, PATIENCE));
    CHECK_PATTERN(tail, TAIL, 2);
    SEND_PATTERN(conn, 0, 0);
    part(self, conn);
    rdk_region_close(region);
}

void test(void) {
    if (on_real_device())
        skip("a real device would pin 8 GiB");
    if (has_profile())
        skip("it takes seconds, and no profile bears on it");
    run_pair(BY_CM | PLAIN, target, writer);
}
