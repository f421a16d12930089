// The counters tell what a connection has done.
#include "serving.h"

static void server(side *self) {
    rdk_conn *conn = join(self);
    rdk_region *region = offer_region(self, rdk_conn_domain(conn), 64);
    RECV_PATTERN(conn, 100, 0);
    CHECK_EQ(rdk_borrow(conn, &(struct iovec){0}, 1, PATIENCE), 1);
    CHECK_OK(rdk_release(conn));
    RECV_PATTERN(conn, 3, 0);
    rdk_counters counters = counters_of(conn);
    CHECK_EQ(counters.messages_received, 3);
    CHECK_EQ(counters.bytes_received, 123);
    CHECK_EQ(counters.messages_sent + counters.bytes_sent + counters.transfers, 0);
    meet(self);

    int sent;
    hear(self, &sent, sizeof sent);
    for (int i = 0; i < sent; i++)
        RECV_PATTERN(conn, 8000, i);
    close_after_peer(conn);
    rdk_region_close(region);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    rdk_remote remote = hear_region(self);
    rdk_counters counters = counters_of(conn);
    CHECK_EQ(counters.messages_sent + counters.messages_received + counters.send_stalls, 0);

    void *space, *three = new_pattern(3, 0);
    SEND_PATTERN(conn, 100, 0);
    CHECK_OK(rdk_reserve(conn, 50, &space, PATIENCE));
    CHECK_OK(rdk_commit(conn, 20, PATIENCE));
    CHECK_EQ(rdk_post(conn, &(rdk_op){.kind = RDK_OP_SEND, .data = three, .len = 3}, 1), 1);
    EXPECT_COMPLETION(conn, 0);
    CHECK_OK(rdk_read(conn, three, 3, &remote, 0, PATIENCE));
    CHECK_OK(rdk_write(conn, three, 3, &remote, 0, PATIENCE));
    CHECK_EQ(rdk_post(conn, &(rdk_op){.kind = small_fetch(), .remote = &remote}, 1), 1);
    EXPECT_COMPLETION(conn, 0);
    free(three);

    counters = counters_of(conn);
    CHECK_EQ(counters.messages_sent, 3);
    CHECK_EQ(counters.bytes_sent, 123);
    CHECK_EQ(counters.transfers, 3);
    CHECK(counters.work_requests >= 6);
    CHECK_EQ(counters.send_stalls, 0);
    meet(self);

    int sent = send_until_blocked(conn, 8000);
    CHECK(counters_of(conn).send_stalls > 0);
    CHECK_EQ(counters_of(conn).messages_sent, 3 + sent);
    tell(self, &sent, sizeof sent);
    CHECK_OK(rdk_close(conn));
}

// An idle connection in a poller probes its peer, unless it is plain.
static void prober(side *self) {
    self->options.keepalive_ms = 200;
    self->options.retry_ms = 2500;
    rdk_conn *conn = join(self);
    rdk_poller *poller = poller_of(conn);
    int64_t end = now_ms() + (self->way & PLAIN ? 300 : PATIENCE);
    while (counters_of(conn).probes == 0 && now_ms() < end)
        EXPECT_NO_EVENT(poller);
    CHECK_EQ(counters_of(conn).probes > 0, !self->options.plain);
    CHECK_OK(rdk_close(conn));
    rdk_poller_close(poller);
}

static void bystander(side *self) {
    close_after_peer(join(self));
}

void test(void) {
    run_pair(BY_CM | ANY_WIRE | FLOODS, server, client);
    run_pair(BY_CM | ANY_WIRE, prober, bystander);
}
