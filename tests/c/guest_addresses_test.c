// On Soft-RoCE: a GID whose slot moves between two connects is found again, and a loopback listener serves
// no other address.
#include "other_host.h"

#define SECOND "192.0.2.77"
#define THIRD "192.0.2.78"

// The slot of an address in the GID table, or -1.
static int slot_of(const char *address) {
    rdk_device_list *list;
    CHECK_OK(rdk_list_devices(NULL, &list));
    const rdk_port *port = &list->devices[0].ports[0];
    int slot = -1;
    for (const rdk_gid *gid = port->gids; gid < port->gids + port->gid_count; gid++)
        if (strstr(gid->text, address))
            slot = (int)gid->index;
    rdk_device_list_close(list);
    return slot;
}

static void set_address(const char *address, bool present) {
    char command[100];
    snprintf(command, sizeof command, "ip address %s %s/32 dev rdma0", present ? "add" : "del", address);
    CHECK_EQ(system(command), 0);
    // The kernel updates the table a little later.
    while ((slot_of(address) >= 0) != present)
        sleep_ms(5);
}

static void move_second_address(void) {
    int before = slot_of(SECOND);
    set_address(SECOND, false);
    set_address(THIRD, true);
    set_address(SECOND, true);
    set_address(THIRD, false); // which leaves a hole
    CHECK(slot_of(SECOND) > before);
}

static void connect_twice(side *self) {
    self->host = SECOND;
    self->options.gid = self->way & BY_HAND ? SECOND : NULL;
    for (int round = 0; round < 2; round++) {
        if (self->is_server)
            round ? move_second_address() : set_address(SECOND, true);
        meet(self);
        rdk_conn *conn = join(self);
        CHECK_EQ(attributes_of(conn).ah_attr.grh.sgid_index, slot_of(SECOND));
        SEND_PATTERN(conn, 100, round);
        RECV_PATTERN(conn, 100, round);
        part(self, conn);
        meet(self);
    }
    if (self->is_server)
        set_address(SECOND, false);
}

static void two_hosts(side *self) {
    if (self->is_server)
        set_address(SECOND, true);
    serve_only_this_host(self, SECOND, test_host());
    if (self->is_server)
        set_address(SECOND, false);
}

void test(void) {
    need_guest();
    run_pair(ANY_SETUP | FRAMED, connect_twice, connect_twice);
    run_pair(BY_CM | PLAIN, two_hosts, two_hosts);
}
