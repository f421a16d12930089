// A poller reports each kind of event, with the member's user pointer, as often as the header says.
#include "serving.h"

static int listener_user, conn_user;

static rdk_conn *accept_in(rdk_poller *poller) {
    for (;;) {
        rdk_event event = EXPECT_EVENT(poller, RDK_EVENT_REQUEST);
        CHECK(event.user == &listener_user && event.listener && !event.conn);
        rdk_conn *conn;
        int result = rdk_accept(event.listener, 0, &conn);
        if (result == 0)
            return conn;
        CHECK_EQ(result, RDK_ETIMEDOUT);
    }
}

static void server(side *self) {
    rdk_poller *poller = poller_of(NULL);
    CHECK_OK(rdk_poller_add_listener(poller, start_listening(self), &listener_user));
    EXPECT_NO_EVENT(poller);
    meet(self);
    rdk_conn *conn = accept_in(poller);
    CHECK_OK(rdk_poller_add(poller, conn, &conn_user));
    EXPECT_NO_EVENT(poller);
    meet(self);

    for (int i = 0; i < 3; i++) {
        rdk_event event = EXPECT_EVENT(poller, RDK_EVENT_READABLE);
        CHECK(event.user == &conn_user && event.conn == conn && !event.listener);
    }
    RECV_PATTERN(conn, 10, 1);
    EXPECT_NO_EVENT(poller);

    CHECK_EQ(rdk_post(conn, &(rdk_op){.kind = RDK_OP_SEND, .tag = 7}, 1), 1);
    for (int i = 0; i < 3; i++)
        EXPECT_EVENT(poller, RDK_EVENT_COMPLETION);
    EXPECT_COMPLETION(conn, 7);
    EXPECT_NO_EVENT(poller);
    meet(self);

    // The peer has closed, but its last message comes first.
    meet(self);
    EXPECT_EVENT(poller, RDK_EVENT_READABLE);
    RECV_PATTERN(conn, 20, 2);
    for (int i = 0; i < 3; i++)
        EXPECT_EVENT(poller, RDK_EVENT_CLOSED);
    close_after_peer(conn);
    EXPECT_NO_EVENT(poller);
    rdk_poller_close(poller);
}

static void client(side *self) {
    const char *address = server_address(self);
    meet(self);
    rdk_conn *conn;
    CHECK_OK(rdk_connect_start(address, &self->options, &conn));
    rdk_poller *poller = poller_of(conn);
    CHECK(EXPECT_EVENT(poller, RDK_EVENT_CONNECTED).conn == conn);
    EXPECT_NO_EVENT(poller);
    rdk_poller_close(poller);
    meet(self);

    SEND_PATTERN(conn, 10, 1);
    RECV_PATTERN(conn, 0, 0);
    meet(self);
    SEND_PATTERN(conn, 20, 2);
    CHECK_OK(rdk_close(conn));
    meet(self);
}

static void refused(side *self) {
    self->options.connect_timeout_ms = 300;
    rdk_conn *conn;
    CHECK_OK(rdk_connect_start(address_of(self->host, free_port()), &self->options, &conn));
    rdk_poller *poller = poller_of(conn);
    EXPECT_EVENT(poller, RDK_EVENT_CLOSED);
    ssize_t why = rdk_peek(conn, 0);
    CHECK(why == RDK_EREFUSED || why == RDK_EUNREACHABLE);
    (void)rdk_close(conn);
    rdk_poller_close(poller);
}

static void survivor(side *self) {
    rdk_conn *conn = join(self);
    rdk_poller *poller = poller_of(conn);
    meet(self);
    EXPECT_EVENT(poller, RDK_EVENT_CLOSED);
    CHECK_EQ(rdk_peek(conn, 0), self->way & PLAIN ? RDK_ECLOSED : RDK_ELOST);
    (void)rdk_close(conn);
    rdk_poller_close(poller);
}

static void victim(side *self) {
    join(self);
    meet(self);
    crash();
}

void test(void) {
    run_pair(BY_LISTENER | ANY_WIRE, server, client);
    run_alone(BY_LISTENER | FRAMED, refused);
    run_pair(BY_LISTENER | ANY_WIRE, survivor, victim);
}
