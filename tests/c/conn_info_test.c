// A connection's info agrees with the device list, the options and the other end.
#include "serving.h"

static void check_against_device(const rdk_info *info) {
    rdk_device_list *list;
    CHECK_OK(rdk_list_devices(info->device, &list));
    CHECK_EQ(list->count, 1);
    CHECK(info->port >= 1 && info->port <= list->devices[0].port_count);
    const rdk_port *port = &list->devices[0].ports[info->port - 1];
    CHECK(info->mtu >= 256 && info->mtu <= port->mtu);
    bool has_gid = false;
    for (size_t i = 0; i < port->gid_count; i++)
        has_gid |= strcmp(port->gids[i].text, info->gid) == 0;
    // iWARP's table holds a MAC address, and its connections go by IP address.
    CHECK(has_gid || port->link == RDK_LINK_IWARP);
    rdk_device_list_close(list);
}

static void either_end(side *self) {
    self->options.buffer_size = 2000;
    self->options.max_message = 5000;
    self->options.inline_size = self->is_server ? RDK_OFF : 16;
    if (!(self->way & BY_CM))
        self->options.mtu = self->is_server ? 512 : 1024;
    rdk_conn *conn = join(self);
    rdk_info mine = info_of(conn), theirs;
    tell(self, &mine, sizeof mine);
    hear(self, &theirs, sizeof theirs);

    check_against_device(&mine);
    CHECK_EQ(strcmp(mine.peer_gid, theirs.gid), 0);
    CHECK(mine.qpn != 0 && mine.qpn != theirs.qpn);
    CHECK_EQ(mine.mtu, self->way & BY_CM ? theirs.mtu : 512);
    CHECK_EQ(mine.inline_size, self->is_server ? 0 : 16);
    CHECK_EQ(mine.plain, self->options.plain);
    CHECK_EQ(mine.buffer_size, 2000);
    CHECK_EQ(mine.max_message, mine.plain ? 2000 : 5000);
    if (self->way & BY_HAND) {
        CHECK_EQ(mine.peer[0], '\0');
    } else {
        // Both ends are on one host.
        size_t host_len = strcspn(mine.peer, ":");
        CHECK(host_len > 0 && strncmp(mine.peer, theirs.peer, host_len + 1) == 0);
        CHECK(self->is_server || atoi(mine.peer + host_len + 1) == self->port);
    }
    CHECK_OK(rdk_close(conn));
}

void test(void) {
    add_limits("inline=96");
    run_pair(EVERY_WAY, either_end, either_end);
}
