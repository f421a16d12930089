// A plain connection talks to rdma-core's own rdma_client and rdma_server, which swap 16 bytes.
#include "harness.h"

static _Noreturn void become(side *self, const char *program) {
    char command[4096];
    snprintf(command, sizeof command, "%s/rdmakit", getenv("RDMAKIT_TEST_LIB_DIR"));
    char *port = strrchr(server_address(self), ':') + 1;
    char *words[] = {command, "run", "--", (char *)program, "-s", (char *)self->host, "-p", port, NULL};
    char **start = on_real_device() ? words + 3 : words;
    execvp(*start, start);
    fail_at(HERE(*start), "cannot be run");
}

static void their_client(side *self) {
    become(self, "rdma_client");
}

static void our_server(side *self) {
    rdk_conn *conn = join(self);
    char message[64];
    CHECK_EQ(rdk_recv(conn, message, sizeof message, PATIENCE), 16);
    SEND_PATTERN(conn, 16, 0);
    CHECK_EQ(rdk_peek(conn, PATIENCE), RDK_ECLOSED);
    CHECK_OK(rdk_close(conn));
}

static void their_server(side *self) {
    self->port = free_port();
    tell(self, &self->port, sizeof self->port);
    become(self, "rdma_server");
}

static void our_client(side *self) {
    rdk_conn *conn = join(self);
    char message[64];
    SEND_PATTERN(conn, 16, 0);
    CHECK_EQ(rdk_recv(conn, message, sizeof message, PATIENCE), 16);
    CHECK_EQ(rdk_peek(conn, PATIENCE), RDK_ECLOSED);
    CHECK_OK(rdk_close(conn));
}

void test(void) {
    add_limits("inline=96"); // both programs insist on some
    run_pair(BY_CM | PLAIN, our_server, their_client);
    run_pair(BY_CM | PLAIN, their_server, our_client);
}
