// On iWARP a server may speak first and reads work; what the fabric lacks is refused by name.
#include "serving.h"

static void server(side *self) {
    rdk_conn *conn = join(self);
    rdk_region *region;
    CHECK_OK(rdk_region_alloc(rdk_conn_domain(conn), 4 * MIB, RDK_REMOTE_READ | RDK_REMOTE_WRITE, &region));
    fill_pattern(rdk_region_data(region), MIB, 1);
    rdk_remote remote = rdk_region_remote(region);
    CHECK_OK(rdk_send(conn, &remote, sizeof remote, PATIENCE));
    RECV_PATTERN(conn, 4 * MIB, 2);
    part(self, conn);
    rdk_region_close(region);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    rdk_remote remote;
    CHECK_EQ(rdk_recv(conn, &remote, sizeof remote, PATIENCE), sizeof remote);
    rdk_info info;
    CHECK_OK(rdk_conn_info(conn, &info));
    CHECK_EQ(info.mtu, 4096);
    static char copy[MIB];
    for (size_t len = 8; len <= MIB; len *= 16) {
        CHECK_OK(rdk_read(conn, copy, len, &remote, 0, PATIENCE));
        CHECK_PATTERN(copy, len, 1);
    }
    // The destination is a region that peers may not write.
    rdk_region *region;
    CHECK_OK(rdk_region_alloc(rdk_conn_domain(conn), 4 * MIB, 0, &region));
    // A long transfer goes in pieces, whose completions tell the keepalive that the peer lives.
    uint64_t before = counters_of(conn).work_requests;
    CHECK_OK(rdk_read(conn, rdk_region_data(region), 4 * MIB, &remote, 0, PATIENCE));
    CHECK(counters_of(conn).work_requests - before >= 4);
    CHECK_PATTERN(rdk_region_data(region), MIB, 1);
    rdk_region_close(region);
    rdk_op notify = {.kind = RDK_OP_WRITE_IMMEDIATE, .remote = &remote};
    CHECK_FAILS(rdk_post(conn, &notify, 1), RDK_ENOTSUP, "immediate data");
    CHECK_FAILS(rdk_fetch_add(conn, &remote, 0, 1, NULL, PATIENCE), RDK_ENOTSUP, "atomics");
    SEND_PATTERN(conn, 4 * MIB, 2);
    part(self, conn);
}

void test(void) {
    use_profile("iwarp", "");
    run_pair(ANY_SETUP | FRAMED, server, client);
}
