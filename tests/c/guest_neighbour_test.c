// On Soft-RoCE: a change of the next hop's MAC address, which rdma_cm calls "unreachable", ends no
// connection.
#include "serving.h"

static void set_neighbour(const char *verb, const char *rest) {
    char command[160];
    snprintf(command, sizeof command, "ip neigh %s %s dev rdma0 %s", verb, test_host(), rest);
    CHECK_EQ(system(command), 0);
}

static void talk(side *self) {
    rdk_conn *conn = join(self);
    meet(self);
    if (self->is_server)
        set_neighbour("replace", "lladdr 02:00:00:00:00:42 nud reachable");
    meet(self);
    int waited = rdk_peek(conn, 10 * A_WHILE);
    meet(self);
    if (self->is_server)
        set_neighbour("del", "");
    CHECK_EQ(waited, RDK_ETIMEDOUT);
    meet(self);
    SEND_PATTERN(conn, 100, 1);
    RECV_PATTERN(conn, 100, 1);
    part(self, conn);
}

void test(void) {
    need_guest();
    run_pair(BY_CM | ANY_WIRE, talk, talk);
}
