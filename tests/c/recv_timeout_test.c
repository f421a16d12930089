// A receive that times out waits its time, and keeps the part of a message that had come.
#include "harness.h"

#include <signal.h>

static void nothing_comes(side *self) {
    rdk_conn *conn = join(self);
    char byte;
    CHECK_EQ(rdk_recv(conn, &byte, 1, 0), RDK_ETIMEDOUT);
    CHECK_EQ(rdk_peek(conn, 0), RDK_ETIMEDOUT);
    int64_t start = now_ms();
    CHECK_EQ(rdk_recv(conn, &byte, 1, 30), RDK_ETIMEDOUT);
    CHECK_EQ(rdk_peek(conn, 30), RDK_ETIMEDOUT);
    CHECK(now_ms() - start >= 60);
    meet(self);
    SEND_PATTERN(conn, 9, 1);
    RECV_PATTERN(conn, 9, 1);
    part(self, conn);
}

#define LARGE (3 * MIB + 5)

static void interrupted_server(side *self) {
    rdk_conn *conn = join(self);
    char *buffer = malloc(LARGE);
    pid_t sender;
    meet(self);
    hear(self, &sender, sizeof sender);
    // The message cannot be whole: it exceeds the window, and the sender stops before it gets a credit.
    sleep_ms(100);
    CHECK_EQ(kill(sender, SIGSTOP), 0);
    sleep_ms(20);
    ssize_t result = rdk_recv(conn, buffer, LARGE, 50);
    CHECK_EQ(kill(sender, SIGCONT), 0);
    CHECK_EQ(result, RDK_ETIMEDOUT);

    // Each try starts from a spoiled buffer.
    for (int timeout = 0; result == RDK_ETIMEDOUT; timeout++) {
        memset(buffer, 0xee, LARGE);
        result = rdk_recv(conn, buffer, LARGE, timeout);
    }
    CHECK_EQ(result, LARGE);
    CHECK_PATTERN(buffer, LARGE, 2);
    free(buffer);
    part(self, conn);
}

static void interrupted_client(side *self) {
    rdk_conn *conn = join(self);
    void *data = new_pattern(LARGE, 2);
    meet(self);
    tell(self, &(pid_t){getpid()}, sizeof(pid_t));
    CHECK_OK(rdk_send(conn, data, LARGE, PATIENCE));
    free(data);
    part(self, conn);
}

void test(void) {
    run_pair(EVERY_WAY, nothing_comes, nothing_comes);
    run_pair(ANY_SETUP | FRAMED, interrupted_server, interrupted_client);
}
