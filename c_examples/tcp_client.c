// The client of tcp_server: swaps queue pair addresses over TCP, and sends one message.
#include "example.h"

// What the two ends swap over TCP. Both start at PSN 0, with an MTU of 1024.
struct record {
    uint32_t qpn;
    uint16_t lid;
    uint8_t gid[16];
};

int main(int argc, char **argv) {
    const char *address = parse_address(argc, argv, "18515", 1, 1, "HOST [-p PORT]");

    rdk_qp *qp;
    rdk_endpoint self;
    check(rdk_qp_create(&(rdk_options){.plain = true}, &qp));
    check(rdk_qp_set_psn(qp, 0));
    check(rdk_qp_address(qp, &self));

    static struct record record; // static, so that its padding is zero
    record.qpn = self.qpn;
    record.lid = self.lid;
    memcpy(record.gid, self.gid, sizeof record.gid);
    check(rdk_exchange(address, RDK_CONNECT, &record, &record, sizeof record, 10000));

    rdk_conn *conn;
    rdk_endpoint peer = {.qpn = record.qpn, .lid = record.lid, .mtu = 1024};
    memcpy(peer.gid, record.gid, sizeof peer.gid);
    check(rdk_qp_connect(qp, &peer, &conn));

    char message[64] = "Hello from tcp_client";
    check(rdk_send(conn, message, sizeof message, RDK_FOREVER));
    check(rdk_close(conn));
    printf("Sent message: %s\n", message);
}
