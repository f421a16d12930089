// A long wait sleeps, and a message wakes it.
#include "harness.h"

#include <time.h>

enum { PAUSE_MS = 300 };

static int64_t cpu_ms(void) {
    return clock() / (CLOCKS_PER_SEC / 1000);
}

static void server(side *self) {
    rdk_conn *conn = join(self);
    RECV_PATTERN(conn, 8, 0);
    CHECK_EQ(rdk_peek(conn, 10), RDK_ETIMEDOUT);
    // Load on the machine cannot add to this process's own CPU time.
    int64_t before = cpu_ms();
    meet(self);
    CHECK_EQ(rdk_peek(conn, RDK_FOREVER), 8);
    CHECK(cpu_ms() - before < PAUSE_MS / 2);
    RECV_PATTERN(conn, 8, 1);
    part(self, conn);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    SEND_PATTERN(conn, 8, 0);
    meet(self);
    sleep_ms(PAUSE_MS);
    SEND_PATTERN(conn, 8, 1);
    part(self, conn);
}

void test(void) {
    run_pair(ANY_SETUP | FRAMED, server, client);
    run_pair(BY_CM | PLAIN, server, client);
}
