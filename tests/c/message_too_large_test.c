// RDK_EMSGSIZE loses nothing and leaves the connection usable, whichever limit it stands for.
#include "harness.h"

static size_t size_for(const side *self) {
    return self->way & PLAIN ? 1000 : 300 * KIB;
}

static void small_buffer_server(side *self) {
    rdk_conn *conn = join(self);
    size_t len = size_for(self);
    char *buffer = malloc(len), digits[20];
    snprintf(digits, sizeof digits, "%zu", len);
    CHECK_FAILS(rdk_recv(conn, buffer, len - 1, PATIENCE), RDK_EMSGSIZE, digits);
    CHECK_FAILS(rdk_recv(conn, NULL, 0, PATIENCE), RDK_EMSGSIZE, digits);
    CHECK_EQ(rdk_peek(conn, PATIENCE), len);
    CHECK_EQ(rdk_peek(conn, 0), len);
    RECV_PATTERN(conn, len, 1);
    CHECK_EQ(rdk_peek(conn, PATIENCE), 0);
    RECV_PATTERN(conn, 0, 2);
    free(buffer);
    part(self, conn);
}

static void small_buffer_client(side *self) {
    rdk_conn *conn = join(self);
    SEND_PATTERN(conn, size_for(self), 1);
    SEND_PATTERN(conn, 0, 2);
    part(self, conn);
}

enum { LIMIT = 5000 };

static void limited(side *self) {
    static char data[LIMIT + 1];
    if (self->way & PLAIN)
        self->options.buffer_size = LIMIT;
    else if (self->is_server)
        self->options.max_message = LIMIT;
    rdk_conn *conn = join(self);
    if (self->is_server) {
        RECV_PATTERN(conn, LIMIT, 3);
    } else {
        CHECK_FAILS(rdk_send(conn, data, sizeof data, PATIENCE), RDK_EMSGSIZE, "5000");
        SEND_PATTERN(conn, LIMIT, 3);
    }
    part(self, conn);
}

static void past_the_window(side *self) {
    static char data[4 * MIB];
    rdk_conn *conn = join(self);
    if (self->is_server) {
        RECV_PATTERN(conn, 100 * KIB, 4);
    } else {
        CHECK_FAILS(rdk_send(conn, data, sizeof data, 0), RDK_EMSGSIZE, "post");
        SEND_PATTERN(conn, 100 * KIB, 4);
    }
    part(self, conn);
}

void test(void) {
    run_pair(EVERY_WAY, small_buffer_server, small_buffer_client);
    run_pair(EVERY_WAY, limited, limited);
    run_pair(ANY_SETUP | FRAMED, past_the_window, past_the_window);
}
