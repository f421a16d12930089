// A crash is RDK_ELOST on the framed wire and RDK_ECLOSED on the plain, after what had arrived whole.
#include "harness.h"

#include <signal.h>

enum { MESSAGES = 5 };

static bool server_dies;

static void flushed_then_killed(side *self) {
    if (self->way & BY_HAND && self->is_server != server_dies)
        self->options.keepalive_ms = 3000; // by hand, only a probe can tell
    rdk_conn *conn = join(self);
    if (self->is_server == server_dies) {
        for (int i = 0; i < MESSAGES; i++)
            SEND_PATTERN(conn, 3000, i);
        CHECK_OK(rdk_flush(conn, PATIENCE));
        meet(self);
        crash();
    }
    meet(self);
    sleep_ms(20);
    int end = self->way & PLAIN ? RDK_ECLOSED : RDK_ELOST;
    for (int i = 0; i < MESSAGES; i++)
        RECV_PATTERN(conn, 3000, i);
    CHECK_EQ(rdk_peek(conn, PATIENCE), end);
    CHECK_EQ(rdk_recv(conn, NULL, 0, 0), end);
    CHECK_EQ(rdk_send(conn, "x", 1, PATIENCE), end);
    rdk_close(conn);
}

// The client dies inside the send of a message that exceeds the window.
static void killed_in_mid_message(side *self) {
    static char data[4 * MIB];
    rdk_conn *conn = join(self);
    if (self->is_server) {
        meet(self);
        pid_t client;
        hear(self, &client, sizeof client);
        await_death(client);
        RECV_PATTERN(conn, 100, 1);
        CHECK_EQ(rdk_recv(conn, data, sizeof data, PATIENCE), RDK_ELOST);
        rdk_close(conn);
        return;
    }
    SEND_PATTERN(conn, 100, 1);
    CHECK_OK(rdk_flush(conn, PATIENCE));
    meet(self);
    tell(self, &(pid_t){getpid()}, sizeof(pid_t));
    crash_on(SIGALRM);
    ualarm(100000, 0);
    int result = rdk_send(conn, data, sizeof data, RDK_FOREVER);
    fail_at(HERE("rdk_send"), "returned %d", result);
}

// The server dies while the client waits for room.
static void killed_under_a_sender(side *self) {
    rdk_conn *conn = join(self);
    meet(self);
    if (self->is_server) {
        sleep_ms(100);
        crash();
    }
    int result, sent = 0;
    while ((result = rdk_send(conn, "message", 7, PATIENCE)) == 0)
        CHECK(++sent < 100000);
    CHECK_EQ(result, self->way & PLAIN ? RDK_ECLOSED : RDK_ELOST);
    // With credits, all that was sent had found a buffer. Without, the last messages had not.
    int closed = rdk_close(conn);
    CHECK(closed == result || (closed == 0 && self->way & FRAMED));
}

void test(void) {
    for (int i = 0; i < 2; i++) {
        server_dies = i;
        run_pair(BY_LISTENER | ANY_WIRE, flushed_then_killed, flushed_then_killed);
    }
    run_pair(BY_HAND | FRAMED, flushed_then_killed, flushed_then_killed);
    run_pair(BY_LISTENER | FRAMED, killed_in_mid_message, killed_in_mid_message);
    run_pair(BY_LISTENER | ANY_WIRE | FLOODS, killed_under_a_sender, killed_under_a_sender);
}
