// A name from another domain, as from before a server's restart, is refused though its key and address are
// right for this one. The connection stays usable.
#include "serving.h"

// Where the wire format puts the address, the length and the key.
enum { PARTS = 20 };

static void server(side *self) {
    for (int life = 0; life < 2; life++) {
        rdk_conn *conn = join(self);
        rdk_region *region = offer_region(self, rdk_conn_domain(conn), 8);
        meet(self);
        CHECK_EQ(*(uint64_t *)rdk_region_data(region), 0);
        part(self, conn);
        rdk_region_close(region);
    }
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    rdk_remote old = hear_region(self);
    meet(self);
    part(self, conn);

    conn = join(self);
    rdk_remote current = hear_region(self);
    // As when a NIC gives out the same key again.
    memcpy(old.bytes, current.bytes, PARTS);
    uint64_t word = 1, address, len;
    CHECK_FAILS(rdk_write(conn, &word, 8, &old, 0, PATIENCE), RDK_EACCESS, "another domain");
    CHECK_FAILS(rdk_read(conn, &word, 8, &old, 0, PATIENCE), RDK_EACCESS, "another domain");
    rdk_op write = {.kind = RDK_OP_WRITE, .data = &word, .len = 8, .remote = &old};
    CHECK_FAILS(rdk_post(conn, &write, 1), RDK_EACCESS, "another domain");
    if (!on_iwarp())
        CHECK_FAILS(rdk_fetch_add(conn, &old, 0, 1, NULL, PATIENCE), RDK_EACCESS, "another domain");

    // A name made by hand says nothing of its domain.
    uint32_t key;
    rdk_remote_parts(&current, &address, &len, &key);
    rdk_remote by_hand = rdk_remote_make(address, len, key);
    CHECK_OK(rdk_read(conn, &word, 8, &by_hand, 0, PATIENCE));
    CHECK_OK(rdk_read(conn, &word, 8, &current, 0, PATIENCE));
    meet(self);
    part(self, conn);
}

void test(void) {
    run_pair(ANY_SETUP | FRAMED, server, client);
}
