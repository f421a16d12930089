// A server that locks all its memory, present and future, pays for each peer little more than its buffers.
#include "leak_usage.h"
#include "serving.h"
#include "sharing.h"

#include <errno.h>
#include <sys/mman.h>

enum { CLIENTS = 8, MOST_FOR_EACH = 4 * MIB, CLIENTS_REGION = 32 * MIB };

static void server(side *self) {
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0) {
        CHECK(errno == EPERM || errno == ENOMEM);
        skip("the locked-memory limit is too low for mlockall");
    }
    rdk_conn *conns[CLIENTS];
    start_listening(self);
    long before = measure_usage().resident;
    for (int i = 0; i < CLIENTS; i++) {
        conns[i] = join(self);
        rdk_remote name = receive_name(conns[i]);
        CHECK_OK(rdk_write(conns[i], "x", 1, &name, 0, PATIENCE));
        SEND_PATTERN(conns[i], 2 * KIB, 1);
    }
    long each = (measure_usage().resident - before) / CLIENTS;
    printf("%ld KiB for each client\n", each / 1024);
    CHECK(each < MOST_FOR_EACH);
    meet(self);
    for (int i = 0; i < CLIENTS; i++)
        close_after_peer(conns[i]);
}

// The server may map its region, but must not lock it.
static void client(side *self) {
    rdk_conn *conn = join(self);
    size_t len = on_real_device() ? MIB : CLIENTS_REGION;
    rdk_region *region = new_region(rdk_conn_domain(conn), NULL, len, RDK_REMOTE_WRITE);
    send_name(conn, region);
    RECV_PATTERN(conn, 2 * KIB, 1);
    meet(self);
    rdk_region_close(region);
    CHECK_OK(rdk_close(conn));
}

void test(void) {
    if (getenv("RDMAKIT_TEST_CHECKER"))
        skip("a memory checker's own mappings are too large to lock");
    run_group(BY_CM | FRAMED, server, client, CLIENTS);
}
