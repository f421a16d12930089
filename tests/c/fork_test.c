// A forked child can neither use nor harm its parent's handles, and does not hide its parent's death.
#include "harness.h"
#include <sys/wait.h>

static void forker(side *self) {
    rdk_conn *conn = join(self);
    SEND_PATTERN(conn, 100, 1);
    CHECK_EQ(system("true"), 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK_FAILS(rdk_send(conn, "", 0, PATIENCE), RDK_EINVAL, "fork");
        CHECK_FAILS(rdk_close(conn), RDK_EINVAL, "fork");
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    SEND_PATTERN(conn, 100 * KIB, 2);
    CHECK_OK(rdk_flush(conn, PATIENCE));

    if (fork() == 0) {
        meet(self); // outlives its parent until the peer has seen the death
        _exit(0);
    }
    crash();
}

static void peer(side *self) {
    self->options.keepalive_ms = RDK_OFF;
    rdk_conn *conn = join(self);
    RECV_PATTERN(conn, 100, 1);
    RECV_PATTERN(conn, 100 * KIB, 2);
    CHECK_FAILS(rdk_peek(conn, PATIENCE), RDK_ELOST, "gone");
    meet(self);
    CHECK_OK(rdk_close(conn));
}

void test(void) {
    run_pair(BY_LISTENER | FRAMED, peer, forker);
}
