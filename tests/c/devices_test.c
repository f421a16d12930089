// Devices are listed with their ports, GIDs and P_Keys, and each automatic choice has an override.
#include "harness.h"

static void check_list(const rdk_device_list *list) {
    CHECK(list->count > 0);
    const rdk_device *device = &list->devices[0];
    CHECK(device->name[0] && device->guid && device->max_qp && device->max_queue_depth && device->max_region);
    CHECK(device->port_count > 0);
    const rdk_port *port = &device->ports[0];
    CHECK(port->number == 1 && port->active && port->mtu >= 256 && port->max_request >= 64 * KIB);
    CHECK(port->gid_count > 0 && port->pkey_count > 0);
    CHECK_EQ(port->pkeys[port->pkey_count - 1], 0xffff);
    if (on_iwarp())
        CHECK(port->link == RDK_LINK_IWARP && !device->has_atomics && !device->has_xrc);
    else if (!on_real_device() && !has_profile())
        CHECK(port->link == RDK_LINK_INFINIBAND && port->lid && device->has_atomics && device->has_srq);
}

static rdk_endpoint address_with(rdk_options options) {
    rdk_qp *qp;
    rdk_endpoint address;
    CHECK_OK(rdk_qp_create(&options, &qp));
    CHECK_OK(rdk_qp_address(qp, &address));
    rdk_qp_close(qp);
    return address;
}

static void listed(side *self) {
    (void)self;
    rdk_device_list *list;
    CHECK_OK(rdk_list_devices(NULL, &list));
    check_list(list);
    rdk_device_list_close(list);
}

static void overrides(side *self) {
    rdk_device_list *list, *named;
    rdk_qp *qp;
    char text[100];
    CHECK_OK(rdk_list_devices(NULL, &list));
    const char *name = list->devices[0].name;
    const rdk_port *port = &list->devices[0].ports[0];
    CHECK_OK(rdk_list_devices(name, &named));
    CHECK(named->count == 1 && named->devices[0].guid == list->devices[0].guid);
    rdk_device_list_close(named);

    for (const rdk_gid *gid = port->gids; gid < port->gids + port->gid_count; gid++) {
        snprintf(text, sizeof text, "%u", gid->index);
        CHECK_EQ(memcmp(address_with((rdk_options){.device = name, .gid = text}).gid, gid->bytes, 16), 0);
        CHECK_EQ(memcmp(address_with((rdk_options){.device = name, .gid = gid->text}).gid, gid->bytes, 16),
                 0);
    }
    snprintf(text, sizeof text, "%s:1", name);
    CHECK_EQ(address_with((rdk_options){.device = text, .pkey = 0xffff}).mtu, port->mtu);
    CHECK_EQ(address_with((rdk_options){.device = name, .mtu = 512}).mtu, 512);

    snprintf(text, sizeof text, "%s:9", name);
    CHECK_FAILS(rdk_qp_create(&(rdk_options){.device = text}, &qp), RDK_ENODEV, "port");
    CHECK_FAILS(rdk_qp_create(&(rdk_options){.gid = "200"}, &qp), RDK_EINVAL, port->gids[0].text);
    CHECK_FAILS(rdk_qp_create(&(rdk_options){.pkey = 0x8123}, &qp), RDK_EINVAL, "0x8123");
    CHECK_FAILS(rdk_list_devices("nosuch_0", &named), RDK_ENODEV, "nosuch_0");

    // The option goes before the environment.
    setenv("RDMAKIT_DEVICE", "nosuch_0", true);
    CHECK_FAILS(rdk_listen(":0", NULL, &self->listener), RDK_ENODEV, "nosuch_0");
    CHECK_OK(rdk_listen(":0", &(rdk_options){.device = name}, &self->listener));
    rdk_device_list_close(list);
}

static void smaller_mtu_wins(side *self) {
    rdk_info info;
    self->options.mtu = self->is_server ? 256 : 1024;
    rdk_conn *conn = join(self);
    CHECK_OK(rdk_conn_info(conn, &info));
    CHECK_EQ(info.mtu, 256);
    SEND_PATTERN(conn, 9999, self->is_server);
    RECV_PATTERN(conn, 9999, !self->is_server);
    part(self, conn);
}

void test(void) {
    run_alone(BY_CM | FRAMED, listed);
    run_alone(BY_HAND | FRAMED, overrides);
    run_pair(BY_TCP | BY_HAND | ANY_WIRE, smaller_mtu_wins, smaller_mtu_wins);
}
