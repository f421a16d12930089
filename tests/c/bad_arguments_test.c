// A NULL or a bad number gets RDK_EINVAL with its name, and harms nothing. Closing NULL is fine.
#include "harness.h"

#define REFUSES(call, name) CHECK_FAILS(call, RDK_EINVAL, name)

static const rdk_remote remote;
static char byte;

static void null_handles(side *self) {
    rdk_conn *conn;
    rdk_request *request;
    rdk_region *region;
    rdk_srq *srq;
    rdk_endpoint endpoint = {0};
    const void *data;
    REFUSES(rdk_listen(":0", NULL, NULL), "listener");
    REFUSES(rdk_listener_port(NULL), "listener");
    REFUSES(rdk_accept(NULL, 0, &conn), "listener");
    REFUSES(rdk_accept(start_listening(self), 0, NULL), "conn");
    REFUSES(rdk_next_request(NULL, 0, &request), "listener");
    REFUSES(rdk_request_private_data(NULL, &data), "request");
    REFUSES(rdk_request_accept(NULL, NULL, 0, &conn), "request");
    REFUSES(rdk_connect(server_address(self), NULL, NULL), "conn");
    REFUSES(rdk_conn_private_data(NULL, &data), "conn");
    REFUSES(rdk_send(NULL, &byte, 1, 0), "conn");
    REFUSES(rdk_send_batch(NULL, NULL, 0, 0), "conn");
    REFUSES(rdk_recv(NULL, &byte, 1, 0), "conn");
    REFUSES(rdk_peek(NULL, 0), "conn");
    REFUSES(rdk_flush(NULL, 0), "conn");
    REFUSES(rdk_read(NULL, &byte, 1, &remote, 0, 1), "conn");
    REFUSES(rdk_write(NULL, &byte, 1, &remote, 0, 1), "conn");
    REFUSES(rdk_fetch_add(NULL, &remote, 0, 1, NULL, 1), "conn");
    REFUSES(rdk_compare_swap(NULL, &remote, 0, 0, 1, NULL, 1), "conn");
    REFUSES(rdk_domain_open(NULL, NULL, NULL), "domain");
    REFUSES(rdk_region_alloc(NULL, 1, 0, &region), "domain");
    REFUSES(rdk_region_register(NULL, &byte, 1, 0, &region), "domain");
    REFUSES(rdk_srq_create(NULL, NULL, &srq), "domain");
    REFUSES(rdk_srq_available(NULL), "srq");
    REFUSES(rdk_qp_create(NULL, NULL), "qp");
    REFUSES(rdk_qp_address(NULL, &endpoint), "qp");
    REFUSES(rdk_qp_set_psn(NULL, 0), "qp");
    REFUSES(rdk_qp_state(NULL), "qp");
    REFUSES(rdk_qp_transition(NULL, RDK_QP_INIT, NULL), "qp");
    REFUSES(rdk_qp_connect(NULL, &endpoint, &conn), "qp");
    REFUSES(rdk_exchange(":1", RDK_CONNECT, NULL, &byte, 1, 0), "mine");
    REFUSES(rdk_exchange(":1", RDK_CONNECT, &byte, NULL, 1, 0), "theirs");
    REFUSES(rdk_list_devices(NULL, NULL), "list");

    CHECK(!rdk_conn_domain(NULL) && !rdk_qp_domain(NULL) && !rdk_request_domain(NULL));
    CHECK(!rdk_request_peer(NULL) && !rdk_region_data(NULL));
    CHECK_EQ(memcmp(rdk_region_remote(NULL).bytes, remote.bytes, sizeof remote), 0);
    rdk_remote_parts(NULL, NULL, NULL, NULL);
    rdk_shutdown(NULL);
    rdk_listener_shutdown(NULL);
    rdk_request_reject(NULL, NULL);
    rdk_listener_close(NULL);
    rdk_domain_close(NULL);
    rdk_region_close(NULL);
    rdk_srq_close(NULL);
    rdk_qp_close(NULL);
    rdk_device_list_close(NULL);
    CHECK_EQ(rdk_close(NULL), 0);
}

static void on_a_connection(side *self) {
    rdk_conn *conn = join(self);
    SEND_PATTERN(conn, 1, 1);
    REFUSES(rdk_send(conn, NULL, 1, 0), "data");
    REFUSES(rdk_send(conn, &byte, SIZE_MAX, 0), "data");
    REFUSES(rdk_send(conn, &byte, 1, -5), "timeout_ms");
    REFUSES(rdk_send_batch(conn, NULL, 1, 0), "messages");
    REFUSES(rdk_send_batch(conn, &(struct iovec){NULL, 1}, 1, 0), "NULL");
    REFUSES(rdk_recv(conn, NULL, 1, 0), "buffer");
    REFUSES(rdk_recv(conn, &byte, 1, RDK_OFF), "timeout_ms");
    CHECK_OK(rdk_conn_private_data(conn, NULL)); // asks for the length alone
    REFUSES(rdk_read(conn, NULL, 1, &remote, 0, 1), "to");
    REFUSES(rdk_read(conn, &byte, 1, NULL, 0, 1), "from");
    REFUSES(rdk_write(conn, NULL, 1, &remote, 0, 1), "from");
    REFUSES(rdk_write(conn, &byte, 1, NULL, 0, 1), "to");
    REFUSES(rdk_fetch_add(conn, NULL, 0, 1, NULL, 1), "at");
    REFUSES(rdk_region_alloc(rdk_conn_domain(conn), 1, 0, NULL), "region");
    SEND_PATTERN(conn, 2, 2);
    RECV_PATTERN(conn, 1, 1);
    RECV_PATTERN(conn, 2, 2);
    part(self, conn);
}

void test(void) {
    run_alone(BY_CM | FRAMED, null_handles);
    run_pair(BY_CM | ANY_WIRE, on_a_connection, on_a_connection);
}
