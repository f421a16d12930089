// The calls for servers name a NULL argument, and the connection is none the worse for it.
#include "serving.h"

#define REFUSED(call) CHECK_FAILS(call, RDK_EINVAL, "NULL")

static void poller_calls(rdk_conn *conn, rdk_listener *listener) {
    rdk_poller *poller = poller_of(NULL);
    rdk_event event;
    REFUSED(rdk_poller_create(NULL, NULL));
    REFUSED(rdk_poller_add(NULL, conn, NULL));
    REFUSED(rdk_poller_add(poller, NULL, NULL));
    REFUSED(rdk_poller_add_listener(NULL, listener, NULL));
    REFUSED(rdk_poller_add_listener(poller, NULL, NULL));
    REFUSED(rdk_poller_watch(NULL, conn, 0));
    REFUSED(rdk_poller_watch(poller, NULL, 0));
    REFUSED(rdk_poller_remove(NULL, conn));
    REFUSED(rdk_poller_remove(poller, NULL));
    REFUSED(rdk_poller_remove_listener(NULL, listener));
    REFUSED(rdk_poller_remove_listener(poller, NULL));
    REFUSED(rdk_poller_wait(NULL, &event, 1, 0));
    REFUSED(rdk_poller_wait(poller, NULL, 1, 0));
    REFUSED(rdk_poller_fd(NULL));
    CHECK_EQ(rdk_poller_wait(poller, &event, 0, RDK_FOREVER), RDK_EINVAL);
    rdk_poller_shutdown(NULL);
    rdk_poller_close(NULL);
    rdk_poller_close(poller);
}

static void lifetime_calls(rdk_conn *conn) {
    REFUSED(rdk_connect_start(NULL, NULL, &conn));
    REFUSED(rdk_connect_start(address_of(test_host(), free_port()), NULL, NULL));
    REFUSED(rdk_request_accept_start(NULL, NULL, 0, &conn));
    REFUSED(rdk_established(NULL, 0));
    REFUSED(rdk_close_start(NULL));
    REFUSED(rdk_srq_create(NULL, NULL, &(rdk_srq *){0}));
    REFUSED(rdk_srq_create(rdk_conn_domain(conn), NULL, NULL));
    REFUSED(rdk_srq_available(NULL));
    rdk_srq_close(NULL);
    rdk_shutdown(NULL);
    rdk_listener_shutdown(NULL);
}

static void data_calls(rdk_conn *conn) {
    char byte;
    rdk_remote remote = rdk_remote_make(4096, 64, 1);
    REFUSED(rdk_post(NULL, &(rdk_op){0}, 1));
    REFUSED(rdk_post(conn, NULL, 1));
    REFUSED(rdk_post(conn, &(rdk_op){.kind = RDK_OP_SEND, .len = 1}, 1));
    REFUSED(rdk_post(conn, &(rdk_op){.kind = RDK_OP_READ, .data = &byte, .len = 1, .remote = &remote}, 1));
    REFUSED(rdk_post(conn, &(rdk_op){.kind = RDK_OP_WRITE, .buffer = &byte, .len = 1, .remote = &remote}, 1));
    REFUSED(rdk_post(conn, &(rdk_op){.kind = RDK_OP_FETCH_ADD}, 1));
    REFUSED(rdk_poll(NULL, &(rdk_completion){0}, 1, 0));
    REFUSED(rdk_poll(conn, NULL, 1, 0));
    REFUSED(rdk_borrow(NULL, &(struct iovec){0}, 1, 0));
    REFUSED(rdk_borrow(conn, NULL, 1, 0));
    REFUSED(rdk_release(NULL));
    REFUSED(rdk_reserve(NULL, 1, &(void *){0}, 0));
    REFUSED(rdk_reserve(conn, 1, NULL, 0));
    REFUSED(rdk_commit(NULL, 0, 0));
    REFUSED(rdk_unreserve(NULL));
    REFUSED(rdk_send_batch(NULL, &(struct iovec){0}, 1, 0));
    REFUSED(rdk_send_batch(conn, NULL, 1, 0));
    REFUSED(rdk_send_batch(conn, &(struct iovec){NULL, 1}, 1, 0));
}

static void insight_calls(rdk_conn *conn) {
    REFUSED(rdk_conn_info(NULL, &(rdk_info){0}));
    REFUSED(rdk_conn_info(conn, NULL));
    REFUSED(rdk_conn_counters(NULL, &(rdk_counters){0}));
    REFUSED(rdk_conn_counters(conn, NULL));
    REFUSED(rdk_conn_ibv_qp(NULL, &(struct ibv_qp *){0}));
    REFUSED(rdk_domain_ibv_pd(NULL, &(struct ibv_pd *){0}));
    REFUSED(rdk_region_ibv_mr(NULL, &(struct ibv_mr *){0}));
}

static void server(side *self) {
    rdk_conn *conn = join(self);
    CHECK_EQ(rdk_peek(conn, PATIENCE), 10);
    poller_calls(conn, self->listener);
    lifetime_calls(conn);
    data_calls(conn);
    insight_calls(conn);
    rdk_poller *poller = poller_of(conn);
    echo_until_closed(poller, 1);
    rdk_poller_close(poller);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    ping(conn, 10, 1);
    CHECK_OK(rdk_close(conn));
}

void test(void) {
    run_pair(BY_CM | FRAMED, server, client);
}
