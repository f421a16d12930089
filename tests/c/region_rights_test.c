// Bounds and rights are checked before posting, which leaves the connection usable.
#include "sharing.h"

#include <sys/mman.h>

enum { LEN = 4096 };

static void server(side *self) {
    rdk_conn *conn = join(self);
    rdk_domain *domain = rdk_conn_domain(conn);
    void *sealed = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fill_pattern(sealed, LEN, 1);
    CHECK_EQ(mprotect(sealed, LEN, PROT_READ), 0);

    rdk_region *regions[] = {new_region(domain, sealed, LEN, RDK_REMOTE_READ),
                             new_region(domain, NULL, LEN, RDK_REMOTE_WRITE),
                             new_region(domain, sealed, LEN, 0)};
    rdk_region *refused;
    CHECK(rdk_region_register(domain, sealed, LEN, RDK_REMOTE_WRITE, &refused) < 0);
    CHECK_CONTAINS(rdk_last_error(), "read-only");
    for (size_t i = 0; i < COUNT(regions); i++)
        send_name(conn, regions[i]);

    RECV_PATTERN(conn, 0, 0);
    CHECK_PATTERN((char *)rdk_region_data(regions[1]) + LEN - 8, 8, 1);
    part(self, conn);
    for (size_t i = 0; i < COUNT(regions); i++)
        rdk_region_close(regions[i]);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    rdk_remote readable = receive_name(conn), writable = receive_name(conn), private = receive_name(conn);
    char buffer[LEN + 1];

    CHECK_FAILS(rdk_write(conn, "x", 1, &readable, 0, PATIENCE), RDK_EACCESS, "WRITE");
    CHECK_FAILS(rdk_read(conn, buffer, 1, &writable, 0, PATIENCE), RDK_EACCESS, "READ");
    CHECK_FAILS(rdk_read(conn, buffer, 1, &private, 0, PATIENCE), RDK_EACCESS, "READ");
    if (!on_iwarp())
        CHECK_FAILS(rdk_fetch_add(conn, &writable, 0, 1, NULL, PATIENCE), RDK_EACCESS, "ATOMIC");
    CHECK_FAILS(rdk_read(conn, buffer, LEN + 1, &readable, 0, PATIENCE), RDK_EACCESS, "4096");
    CHECK_FAILS(rdk_read(conn, buffer, 1, &readable, LEN, PATIENCE), RDK_EACCESS, "4096");
    CHECK_FAILS(rdk_write(conn, "xy", 2, &writable, UINT64_MAX, PATIENCE), RDK_EACCESS, "4096");
    CHECK_FAILS(rdk_read(conn, buffer, 1, &readable, 0, 0), RDK_EINVAL, "timeout");
    CHECK_FAILS(rdk_write(conn, "x", 1, &writable, 0, 0), RDK_EINVAL, "timeout");
    CHECK_FAILS(rdk_fetch_add(conn, &writable, 0, 1, NULL, 0), RDK_EINVAL, "timeout");
    CHECK(rdk_read(conn, buffer, 1, &(rdk_remote){{0}}, 0, PATIENCE) < 0);

    CHECK_OK(rdk_read(conn, buffer, LEN, &readable, 0, PATIENCE));
    CHECK_PATTERN(buffer, LEN, 1);
    CHECK_OK(rdk_write(conn, buffer, 8, &writable, LEN - 8, PATIENCE));
    SEND_PATTERN(conn, 0, 0);
    part(self, conn);
}

void test(void) {
    run_pair(BY_CM | ANY_WIRE, server, client);
}
