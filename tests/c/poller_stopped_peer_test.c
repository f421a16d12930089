// A peer whose process is frozen, with work of every kind aimed at it, holds up no other, and can be closed.
#include "serving.h"

#include <signal.h>

enum { FROZEN, GOOD, LEN = 16 << 10, OPS = 120 };

static void server(side *self) {
    self->options.close_timeout_ms = 200;
    share_receives(self, 0);
    rdk_conn *frozen = join(self);
    rdk_remote remote;
    pid_t pid;
    CHECK_EQ(rdk_recv(frozen, &remote, sizeof remote, PATIENCE), sizeof remote);
    CHECK_EQ(rdk_recv(frozen, &pid, sizeof pid, PATIENCE), sizeof pid);
    meet(self);
    CHECK_EQ(kill(pid, SIGSTOP), 0);

    static char bytes[LEN], landing[LEN];
    const rdk_op_kind kinds[] = {RDK_OP_WRITE, RDK_OP_READ, RDK_OP_SEND};
    for (int i = 0; i < OPS; i++) {
        rdk_op op = {.kind = kinds[i % 3], .data = bytes, .buffer = landing, .len = LEN, .remote = &remote};
        CHECK_EQ(rdk_post(frozen, &op, 1), 1);
    }
    rdk_poller *poller = poller_of(NULL);
    CHECK_OK(rdk_poller_add_listener(poller, self->listener, NULL));
    echo_until_closed(poller, 1);

    CHECK_OK(rdk_poller_add(poller, frozen, NULL));
    CHECK_OK(rdk_close_start(frozen));
    EXPECT_EVENT(poller, RDK_EVENT_CLOSED);
    CHECK(rdk_close(frozen) < 0);
    rdk_poller_close(poller);
    CHECK_EQ(kill(pid, SIGCONT), 0);
    meet(self);
}

static void client(side *self) {
    server_address(self);
    static char target[LEN];
    if (self->index == FROZEN) {
        rdk_conn *conn = join(self);
        rdk_region *region;
        CHECK_OK(rdk_region_register(rdk_conn_domain(conn), target, LEN, RDK_REMOTE_READ | RDK_REMOTE_WRITE,
                                     &region));
        rdk_remote remote = rdk_region_remote(region);
        CHECK_OK(rdk_send(conn, &remote, sizeof remote, PATIENCE));
        CHECK_OK(rdk_send(conn, &(pid_t){getpid()}, sizeof(pid_t), PATIENCE));
    }
    meet(self);
    if (self->index == GOOD)
        be_served(self);
    meet(self);
}

void test(void) {
    run_group(BY_CM | ANY_WIRE | FLOODS, server, client, 2);
}
