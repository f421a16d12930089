// Against a peer that never answers, flush and close time out, and a transfer ends the connection.
#include "harness.h"

// Connects to a queue pair that stays in INIT, where it drops all that comes.
static rdk_conn *connect_to_silence(side *self, rdk_qp **silent) {
    rdk_qp *qp;
    rdk_conn *conn;
    rdk_endpoint peer;
    self->options.retry_ms = PATIENCE;
    self->options.close_timeout_ms = 100;
    CHECK_OK(rdk_qp_create(&self->options, silent));
    CHECK_OK(rdk_qp_transition(*silent, RDK_QP_INIT, NULL));
    CHECK_OK(rdk_qp_address(*silent, &peer));
    CHECK_OK(rdk_qp_create(&self->options, &qp));
    CHECK_OK(rdk_qp_connect(qp, &peer, &conn));
    return conn;
}

static void flush_and_close(side *self) {
    rdk_qp *silent;
    rdk_conn *conn = connect_to_silence(self, &silent);
    CHECK_EQ(rdk_flush(conn, 0), 0);
    SEND_PATTERN(conn, 10, 0);
    CHECK_EQ(rdk_flush(conn, 0), RDK_ETIMEDOUT);
    int64_t start = now_ms();
    CHECK_EQ(rdk_flush(conn, 50), RDK_ETIMEDOUT);
    CHECK_EQ(rdk_close(conn), RDK_ETIMEDOUT);
    CHECK(now_ms() - start >= 150);
    rdk_qp_close(silent);
}

static void close_after_shutdown(side *self) {
    rdk_qp *silent;
    rdk_conn *conn = connect_to_silence(self, &silent);
    SEND_PATTERN(conn, 10, 0);
    rdk_shutdown(conn);
    CHECK_EQ(rdk_flush(conn, RDK_FOREVER), RDK_ESHUTDOWN);
    CHECK_EQ(rdk_close(conn), RDK_ESHUTDOWN);
    rdk_qp_close(silent);
}

static void transfer_deadline(side *self) {
    rdk_qp *silent;
    rdk_conn *conn = connect_to_silence(self, &silent);
    rdk_remote remote = rdk_remote_make(4096, 64, 1);
    char buffer[64];
    CHECK_FAILS(rdk_read(conn, buffer, sizeof buffer, &remote, 0, 200), RDK_ELOST, "ends its connection");
    CHECK_EQ(rdk_send(conn, "x", 1, PATIENCE), RDK_ELOST);
    rdk_close(conn);
    rdk_qp_close(silent);
}

void test(void) {
    run_alone(BY_HAND | PLAIN, flush_and_close);
    run_alone(BY_HAND | PLAIN, close_after_shutdown);
    run_alone(BY_HAND | PLAIN, transfer_deadline);
}
