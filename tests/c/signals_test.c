// A signal does not end a wait. A shutdown from its handler ends that wait and all later ones.
#include "harness.h"

#include <signal.h>

enum { HARMLESS_SIGNALS = 10 };

static rdk_conn *volatile conn;
static rdk_listener *volatile listener;
static volatile sig_atomic_t signals;

static void on_signal(int number) {
    (void)number;
    if (++signals <= HARMLESS_SIGNALS)
        return;
    rdk_shutdown(conn);
    rdk_listener_shutdown(listener);
}

static void start_signals(void) {
    // Without SA_RESTART, so that system calls are interrupted.
    CHECK_EQ(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal}, NULL), 0);
    ualarm(5000, 5000);
}

static void check_shut_down(ssize_t result) {
    ualarm(0, 0);
    CHECK_EQ(result, RDK_ESHUTDOWN);
    CHECK(signals > HARMLESS_SIGNALS);
}

static void accepting(side *self) {
    rdk_request *request;
    rdk_conn *accepted;
    listener = start_listening(self);
    CHECK_EQ(rdk_accept(listener, 0, &accepted), RDK_ETIMEDOUT);
    CHECK_EQ(rdk_accept(listener, 10, &accepted), RDK_ETIMEDOUT);
    start_signals();
    check_shut_down(rdk_accept(listener, RDK_FOREVER, &accepted));
    CHECK_EQ(rdk_accept(listener, RDK_FOREVER, &accepted), RDK_ESHUTDOWN);
    CHECK_EQ(rdk_next_request(listener, RDK_FOREVER, &request), RDK_ESHUTDOWN);
}

static bool blocks_in_send;

static void blocked(side *self) {
    char byte = 0;
    ssize_t result;
    self->options.close_timeout_ms = RDK_FOREVER;
    conn = join(self);
    meet(self);
    start_signals();
    if (blocks_in_send)
        while ((result = rdk_send(conn, &byte, 1, RDK_FOREVER)) == 0)
            continue;
    else
        result = rdk_recv(conn, &byte, 1, RDK_FOREVER);
    check_shut_down(result);
    CHECK_EQ(rdk_recv(conn, &byte, 1, RDK_FOREVER), RDK_ESHUTDOWN);
    CHECK_EQ(rdk_peek(conn, RDK_FOREVER), RDK_ESHUTDOWN);
    result = rdk_close(conn);
    CHECK(result == 0 || result == RDK_ESHUTDOWN);
    meet(self);
}

static void idle(side *self) {
    conn = join(self);
    meet(self);
    meet(self);
    rdk_close(conn);
}

void test(void) {
    run_alone(BY_LISTENER | FRAMED, accepting);
    run_pair(EVERY_WAY, idle, blocked);
    blocks_in_send = true;
    run_pair(EVERY_WAY | FLOODS, idle, blocked);
}
