// Messages of every size, from and to odd addresses, arrive whole and in order.
#include "harness.h"

enum { BUFFER = 16 * 1024, WINDOW = 256 * 1024 };

// Calls `step` with the sizes around each edge: of an inline send, of a packet, of a buffer and of the
// window.
static void for_each_size(side *self, rdk_conn *conn, void step(rdk_conn *, size_t)) {
    const size_t edges[] = {9, 28, 64, 128, 256, 512, 1024, 4096, BUFFER, 2 * BUFFER, WINDOW};
    const size_t large[] = {MIB, 3 * MIB + 17, on_real_device() ? 5 * MIB - 1 : 70 * MIB - 1};
    size_t most = self->way & PLAIN ? BUFFER : SIZE_MAX;
    for (size_t i = 0; i < COUNT(edges); i++)
        for (size_t len = edges[i] - 9; len <= edges[i] + 9 && len <= most; len++)
            step(conn, len);
    for (size_t i = 0; i < COUNT(large) && large[i] <= most; i++)
        step(conn, large[i]);
}

static void send_one(rdk_conn *conn, size_t len) {
    char *memory = malloc(len + 8), *data = memory + len % 8;
    fill_pattern(data, len, len);
    CHECK_EQ(rdk_send(conn, data, len, PATIENCE), 0);
    memset(data, 0, len); // the memory is the program's again
    free(memory);
}

static void receive_one(rdk_conn *conn, size_t len) {
    char *memory = malloc(len + 108), *buffer = memory + len % 7;
    CHECK_EQ(rdk_recv(conn, buffer, len + len % 2 * 100, PATIENCE), len);
    CHECK_PATTERN(buffer, len, len);
    free(memory);
}

static void server(side *self) {
    rdk_conn *conn = join(self);
    for_each_size(self, conn, receive_one);
    CHECK_EQ(rdk_recv(conn, NULL, 0, PATIENCE), 0);
    CHECK_EQ(rdk_peek(conn, 0), RDK_ETIMEDOUT);
    part(self, conn);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    for_each_size(self, conn, send_one);
    CHECK_EQ(rdk_send(conn, NULL, 0, PATIENCE), 0);
    part(self, conn);
}

void test(void) {
    run_pair(EVERY_WAY | FLOODS, server, client);
}
