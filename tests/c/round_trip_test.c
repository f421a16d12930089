// Each setup gives a connection that carries messages both ways, on each wire.
#include "harness.h"

enum { ROUNDS = 300 };

static void server(side *self) {
    rdk_conn *conn = join(self);
    for (int i = 0; i < ROUNDS; i++) {
        RECV_PATTERN(conn, i, i);
        SEND_PATTERN(conn, i + 1, ~i);
    }
    part(self, conn);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    for (int i = 0; i < ROUNDS; i++) {
        SEND_PATTERN(conn, i, i);
        RECV_PATTERN(conn, i + 1, ~i);
    }
    part(self, conn);
}

void test(void) {
    run_pair(EVERY_WAY, server, client);
}
