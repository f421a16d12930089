// Reports on the devices, connects a queue pair by hand, and passes a greeting.
// `ibv_test` is the server, and `ibv_test HOST` the client.
#include "example.h"

#include <inttypes.h>

// What the two ends swap over TCP. Both use their first GID, and an MTU of 1024.
struct record {
    uint16_t lid;
    uint32_t qpn, psn;
    _Alignas(8) uint8_t gid[16];
};

static void report_port(const rdk_port *port) {
    const char *links[] = {"InfiniBand", "RoCE", "iWARP"};
    printf("  port %u: %s, %s, LID %u, MTU %u\n", port->number, links[port->link],
           port->active ? "active" : "down", port->lid, port->mtu);
    for (size_t i = 0; i < port->gid_count; i++)
        printf("    GID %u: %s\n", port->gids[i].index, port->gids[i].text);
    for (size_t i = 0; i < port->pkey_count; i++)
        printf("    P_Key %zu: %#06x\n", i, port->pkeys[i]);
}

static void report_devices(void) {
    rdk_device_list *list;
    check(rdk_list_devices(NULL, &list));
    for (const rdk_device *device = list->devices; device < list->devices + list->count; device++) {
        printf("device %s: GUID %016" PRIx64 ", up to %u queue pairs of %u requests\n", device->name,
               device->guid, device->max_qp, device->max_queue_depth);
        for (size_t i = 0; i < device->port_count; i++)
            report_port(&device->ports[i]);
    }
    rdk_device_list_close(list);
}

static rdk_conn *connect_by_hand(const char *address, bool is_server) {
    rdk_qp *qp;
    rdk_endpoint self;
    check(rdk_qp_create(&(rdk_options){.plain = true, .gid = "0"}, &qp));
    check(rdk_qp_address(qp, &self));

    static struct record record; // static, so that its padding is zero
    record.lid = self.lid;
    record.qpn = self.qpn;
    record.psn = self.psn;
    memcpy(record.gid, self.gid, sizeof record.gid);
    check(rdk_exchange(address, is_server ? RDK_LISTEN : RDK_CONNECT, &record, &record, sizeof record,
                       is_server ? RDK_FOREVER : 10000));
    printf("peer: LID %u, QPN %#x, PSN %#x\n", record.lid, record.qpn, record.psn);

    rdk_conn *conn;
    rdk_endpoint peer = {.lid = record.lid, .qpn = record.qpn, .psn = record.psn, .mtu = 1024};
    memcpy(peer.gid, record.gid, sizeof peer.gid);
    check(rdk_qp_connect(qp, &peer, &conn));
    return conn;
}

int main(int argc, char **argv) {
    const char *address = parse_address(argc, argv, "32214", 0, 1, "[HOST] [-p PORT]");
    bool is_server = optind == argc;
    report_devices();

    rdk_conn *conn = connect_by_hand(address, is_server);
    if (is_server) {
        char message[128];
        int len = check(rdk_recv(conn, message, sizeof message, RDK_FOREVER));
        printf("%.*s\n", len, message);
    } else {
        const char greeting[] = "Hello, world!";
        check(rdk_send(conn, greeting, sizeof greeting, RDK_FOREVER));
    }
    check(rdk_close(conn));
}
