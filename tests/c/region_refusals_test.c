// What only the target can know, its device refuses: RDK_EACCESS, the end of the connection, and no byte
// changed.
#include "sharing.h"

enum { LEN = 4096 };

typedef enum { CLOSED_REGION, OTHER_DOMAIN, MISSING_RIGHT, PAST_THE_END, FAULTS } fault;

static fault current;
static bool allocated;

static void server(side *self) {
    static char own[2 * LEN];
    rdk_conn *conn = join(self);
    // By default each connection has a domain of its own.
    rdk_conn *other = current == OTHER_DOMAIN ? join(self) : NULL;
    rdk_region *region = new_region(rdk_conn_domain(other ? other : conn), allocated ? NULL : own, LEN,
                                    current == MISSING_RIGHT ? RDK_REMOTE_READ : all_rights());
    const char *memory = rdk_region_data(region);
    send_name(conn, region);
    meet(self);
    if (current == CLOSED_REGION) {
        rdk_region_close(region);
        region = NULL;
        memory = own;
    }
    meet(self);
    meet(self);
    for (size_t i = 0; i < (memory == own ? sizeof own : LEN); i++)
        CHECK_EQ(memory[i], 0);
    rdk_region_close(region);
    rdk_close(other);
    rdk_close(conn);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    rdk_conn *other = current == OTHER_DOMAIN ? join(self) : NULL;
    rdk_remote remote = receive_name(conn);
    uint64_t address, number;
    uint32_t key;
    // As a hand-written peer would name it: with no rights or length to check here.
    rdk_remote_parts(&remote, &address, NULL, &key);
    remote = rdk_remote_make(address, UINT64_MAX, key);
    CHECK_OK(rdk_read(other ? other : conn, &number, sizeof number, &remote, 0, PATIENCE));
    meet(self);
    meet(self);
    CHECK_EQ(rdk_write(conn, "12345678", 8, &remote, current == PAST_THE_END ? LEN - 7 : 0, PATIENCE),
             RDK_EACCESS);
    CHECK_EQ(rdk_send(conn, "x", 1, PATIENCE), RDK_ELOST);
    meet(self);
    rdk_close(other);
    rdk_close(conn);
}

void test(void) {
    for (int i = 0; i < 2 * FAULTS; i++) {
        current = i / 2;
        allocated = i % 2;
        printf("fault %d, %s\n", current, allocated ? "allocated" : "registered");
        run_pair(BY_CM | FRAMED, server, client);
    }
}
