// A server that has just ended, in good order or not, binds its port again while its old peers linger.
#include "serving.h"

#include <signal.h>
#include <sys/wait.h>

enum { RUNS = 4 };

static int port;

static void serve_once(side *self, bool is_killed) {
    CHECK_OK(rdk_listen(address_of(self->host, port), &self->options, &self->listener));
    meet(self);
    rdk_conn *conn = join(self);
    RECV_PATTERN(conn, 10, 0);
    if (is_killed)
        raise(SIGKILL);
    // The end that closes first is the one whose port TCP keeps.
    CHECK_OK(rdk_close(conn));
    rdk_listener_close(self->listener);
}

static void supervisor(side *self) {
    for (int run = 0; run < RUNS; run++) {
        pid_t server = fork();
        CHECK(server >= 0);
        if (server == 0) {
            serve_once(self, run % 2);
            exit(EXIT_SUCCESS);
        }
        int status;
        CHECK_EQ(waitpid(server, &status, 0), server);
        CHECK(run % 2 ? WIFSIGNALED(status) : status == 0);
    }
}

static void client(side *self) {
    rdk_conn *conns[RUNS];
    self->port = port;
    for (int run = 0; run < RUNS; run++) {
        meet(self);
        conns[run] = join(self);
        SEND_PATTERN(conns[run], 10, 0);
    }
    for (int run = 0; run < RUNS; run++) {
        CHECK_EQ(rdk_peek(conns[run], PATIENCE), run % 2 ? RDK_ELOST : RDK_ECLOSED);
        rdk_close(conns[run]);
    }
}

static void exchange_again_and_again(side *self) {
    for (int run = 0; run < RUNS; run++) {
        int theirs;
        rdk_side end = self->is_server ? RDK_LISTEN : RDK_CONNECT;
        CHECK_OK(rdk_exchange(address_of(self->host, port), end, &run, &theirs, sizeof run, PATIENCE));
        CHECK_EQ(theirs, run);
        meet(self);
    }
}

void test(void) {
    port = free_port();
    run_pair(BY_LISTENER | FRAMED, supervisor, client);
    run_pair(BY_CM | FRAMED, exchange_again_and_again, exchange_again_and_again);
}
