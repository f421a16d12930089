// An SRQ of 8 has all of its buffers after 100 peers were killed under traffic.
#include "serving.h"

#include <signal.h>
#include <sys/wait.h>

enum { DEPTH = 8, LEN = 600 };

static int victims(void) {
    return on_real_device() ? 20 : 100;
}

static void server(side *self) {
    rdk_domain_close(share_receives(self, DEPTH));
    for (int i = 0; i < victims(); i++) {
        rdk_conn *conn = join(self);
        for (int message = 0; message <= i % DEPTH; message++)
            RECV_PATTERN(conn, LEN, 1);
        if (i % 3 == 0)
            CHECK_OK(rdk_borrow(conn, &(struct iovec){0}, 1, PATIENCE));
        meet(self);
        // Half are closed while the peer dies, and half once it is dead.
        if (i % 2)
            meet(self);
        rdk_close(conn);
        if (i % 2 == 0)
            meet(self);
    }
    CHECK_EQ(rdk_srq_available(self->options.srq), DEPTH);

    // The device has them too: with no call here, each takes a message.
    rdk_listener_close(self->listener);
    self->listener = NULL;
    self->options.plain = true;
    rdk_conn *conn = join(self);
    meet(self);
    meet(self);
    for (int i = 0; i < DEPTH; i++)
        RECV_PATTERN(conn, LEN, i);
    part(self, conn);
    rdk_srq_close(self->options.srq);
}

static _Noreturn void flood(side *self) {
    void *message = new_pattern(LEN, 1);
    rdk_conn *conn;
    CHECK_OK(rdk_connect(server_address(self), &self->options, &conn));
    while (rdk_send(conn, message, LEN, PATIENCE) == 0)
        ;
    sleep_ms(PATIENCE);
    _exit(EXIT_FAILURE);
}

static void client(side *self) {
    server_address(self);
    for (int i = 0; i < victims(); i++) {
        pid_t victim = fork();
        CHECK(victim >= 0);
        if (victim == 0)
            flood(self);
        meet(self);
        int status;
        CHECK(kill(victim, SIGKILL) == 0 && waitpid(victim, &status, 0) == victim && WIFSIGNALED(status));
        meet(self);
    }
    self->port = 0;
    self->options.plain = true;
    rdk_conn *conn = join(self);
    meet(self);
    for (int i = 0; i < DEPTH; i++)
        SEND_PATTERN(conn, LEN, i);
    CHECK_OK(rdk_flush(conn, PATIENCE));
    meet(self);
    part(self, conn);
}

void test(void) {
    run_pair(BY_CM | FRAMED, server, client);
}
