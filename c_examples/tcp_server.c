// Swaps queue pair addresses over TCP in a format of its own, and receives one message.
#include "example.h"

// What the two ends swap over TCP. Both start at PSN 0, with an MTU of 1024.
struct record {
    uint32_t qpn;
    uint16_t lid;
    uint8_t gid[16];
};

int main(int argc, char **argv) {
    const char *address = parse_address(argc, argv, "18515", 0, 0, "[-p PORT]");

    rdk_qp *qp;
    rdk_endpoint self;
    check(rdk_qp_create(&(rdk_options){.plain = true}, &qp));
    check(rdk_qp_set_psn(qp, 0));
    check(rdk_qp_address(qp, &self));

    static struct record record; // static, so that its padding is zero
    record.qpn = self.qpn;
    record.lid = self.lid;
    memcpy(record.gid, self.gid, sizeof record.gid);
    check(rdk_exchange(address, RDK_LISTEN, &record, &record, sizeof record, RDK_FOREVER));

    rdk_conn *conn;
    rdk_endpoint peer = {.qpn = record.qpn, .lid = record.lid, .mtu = 1024};
    memcpy(peer.gid, record.gid, sizeof peer.gid);
    check(rdk_qp_connect(qp, &peer, &conn));

    char message[64];
    int len = check(rdk_recv(conn, message, sizeof message, RDK_FOREVER));
    printf("Received message: %.*s\n", len, message);
    check(rdk_close(conn));
}
