// The GID, the address, the MTU, the P_Key and the device are chosen by what the ports report.
#include "verbs_view.h"

static const struct fabric {
    const char *profile, *server_limits, *client_limits;
    bool is_global;
    int server_gid, client_gid, pkey_index, mtu;
} fabrics[] =
    {
        {"ib", "", "", false, 0, 0, 0, 4096},
        {"ib", "grh-required,hops=63", "grh-required,hops=63", true, 0, 0, 0, 4096},
        {"ib", "limited-pkey", "limited-pkey", false, 0, 0, 1, 4096},
        {"ib", "mtu=1024", "", false, 0, 0, 0, 1024},
        // Slots 0 and 1 are link-local, 2 is RoCE v1, and 3 is the routable v2 entry.
        {"roce", "", "", true, 3, 3, 0, 4096},
        {"roce", "ethernet-lid=5,hops=63", "ethernet-lid=7,hops=63", true, 3, 3, 0, 4096},
        {"roce", "gid-holes=6", "", true, 9, 3, 0, 4096},
        {"roce", "", "gid-holes=6,mtu=1024", true, 3, 9, 0, 1024},
},
  *fabric;

static void swap_messages(side *self, rdk_conn *conn) {
    SEND_PATTERN(conn, 8 * KIB, self->is_server);
    RECV_PATTERN(conn, 8 * KIB, !self->is_server);
    part(self, conn);
}

static void choose_path(side *self) {
    use_profile(fabric->profile, self->is_server ? fabric->server_limits : fabric->client_limits);
    rdk_conn *conn = join(self);
    struct ibv_qp_attr got = attributes_of(conn);
    CHECK_EQ(got.ah_attr.is_global, fabric->is_global);
    CHECK_EQ(got.ah_attr.dlid != 0, strcmp(fabric->profile, "ib") == 0);
    if (fabric->is_global) {
        CHECK_EQ(got.ah_attr.grh.sgid_index, self->is_server ? fabric->server_gid : fabric->client_gid);
        CHECK(got.ah_attr.grh.hop_limit >= 64);
    }
    CHECK_EQ(got.pkey_index, fabric->pkey_index);
    CHECK_EQ(128 << got.path_mtu, fabric->mtu);
    swap_messages(self, conn);
}

static void pass_over_a_dead_port(side *self) {
    use_profile(fabric->profile, "");
    setenv("RDMAKIT_SOFT_DEVICES", "2", true);
    add_fault("soft0:port-down");
    rdk_conn *conn = join(self);
    rdk_info info = info_of(conn);
    CHECK_CONTAINS(info.device, "soft1");
    // A device that is named never falls back.
    CHECK_FAILS(rdk_qp_create(&(rdk_options){.device = "soft0"}, &(rdk_qp *){0}), RDK_ENODEV,
                "soft0:1: the port is down");
    swap_messages(self, conn);
}

static bool by_xrc;

static void mark_the_traffic(side *self) {
    self->options.traffic_class = 0x68;
    self->options.xrc = by_xrc;
    rdk_conn *conn = join(self);
    CHECK_EQ(attributes_of(conn).ah_attr.grh.traffic_class, 0x68);
    part(self, conn);
}

void test(void) {
    need_verbs();
    for (fabric = fabrics; fabric < fabrics + COUNT(fabrics); fabric++) {
        printf("%s: %s and %s\n", fabric->profile, fabric->server_limits, fabric->client_limits);
        use_profile(fabric->profile, "");
        run_pair(EVERY_WAY, choose_path, choose_path);
        if (!*fabric->server_limits && !*fabric->client_limits)
            run_pair(EVERY_WAY, pass_over_a_dead_port, pass_over_a_dead_port);
    }
    use_profile("roce", "");
    run_pair(ANY_SETUP | FRAMED, mark_the_traffic, mark_the_traffic);
    by_xrc = true;
    run_pair(BY_LISTENER | PLAIN, mark_the_traffic, mark_the_traffic);
}
