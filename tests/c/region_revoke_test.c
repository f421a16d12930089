// Closing a region ends peers' access at once, though posted work of its owner's still uses the memory.
// That work completes all the same.
#include "serving.h"

enum { LEN = 64 * 1024, SIZE = 2 * LEN };

static rdk_op_kind kind;
static bool peer_writes;

static void owner(side *self) {
    // The peer's refused access ends its connection, so the owner's work goes by another.
    CHECK_OK(rdk_domain_open(self->host, &self->options, &self->options.domain));
    rdk_conn *conn = join(self), *refused = join(self);
    char *memory = new_pattern(SIZE, 1);
    rdk_region *region;
    CHECK_OK(rdk_region_register(self->options.domain, memory, SIZE, all_rights(), &region));
    tell_region(self, region);
    rdk_remote theirs = hear_region(self);

    rdk_op op = {.kind = kind, .data = memory + LEN, .buffer = memory + LEN, .len = LEN, .remote = &theirs};
    CHECK_EQ(rdk_post(conn, &op, 1), 1);
    rdk_region_close(region);
    meet(self);
    meet(self);
    CHECK_PATTERN(memory, LEN, 1);
    CHECK_EQ(EXPECT_COMPLETION(conn, 0), LEN);
    if (kind == RDK_OP_READ)
        CHECK_PATTERN(memory + LEN, LEN, 2);
    rdk_close(refused);
    part(self, conn);
    rdk_domain_close(self->options.domain);
    free(memory);
}

static void peer(side *self) {
    rdk_conn *conn = join(self), *refused = join(self);
    rdk_remote closed = hear_region(self);
    rdk_region *region;
    CHECK_OK(rdk_region_alloc(rdk_conn_domain(conn), LEN, all_rights(), &region));
    fill_pattern(rdk_region_data(region), LEN, 2);
    tell_region(self, region);

    meet(self);
    char bytes[8] = "late";
    int result = peer_writes ? rdk_write(refused, bytes, sizeof bytes, &closed, 0, PATIENCE)
                             : rdk_read(refused, bytes, sizeof bytes, &closed, 0, PATIENCE);
    // On iWARP a write is done once TCP has it.
    if (on_iwarp())
        CHECK(result < 0 || rdk_flush(refused, PATIENCE) < 0);
    else
        CHECK_EQ(result, RDK_EACCESS);
    meet(self);
    rdk_close(refused);
    part(self, conn);
    rdk_region_close(region);
}

void test(void) {
    static const rdk_op_kind KINDS[] = {RDK_OP_WRITE, RDK_OP_READ, RDK_OP_SEND};
    for (size_t turn = 0; turn < 2 * COUNT(KINDS); turn++) {
        kind = KINDS[turn / 2], peer_writes = turn % 2;
        run_pair(BY_CM | FRAMED, owner, peer);
    }
}
