// A long stream to a reader that pauses loses nothing, whatever the sizes of the queues.
#include "harness.h"

static const rdk_options shapes[] = {
    {0},
    {.recv_depth = 1, .send_depth = 1},
    {.recv_depth = 3, .send_depth = 2, .buffer_size = 100, .inline_size = RDK_OFF},
    {.recv_depth = 500, .send_depth = 5, .buffer_size = 200, .spin_us = RDK_OFF},
};
static const rdk_options *server_shape, *client_shape;

static void stream(side *self) {
    const rdk_options *shape = self->is_server ? server_shape : client_shape;
    self->options.recv_depth = shape->recv_depth;
    self->options.send_depth = shape->send_depth;
    self->options.buffer_size = shape->buffer_size;
    self->options.inline_size = shape->inline_size;
    self->options.spin_us = shape->spin_us;
    rdk_conn *conn = join(self);
    int count = server_shape == client_shape && shape == shapes ? 2000 : 200;
    size_t longest = self->way & PLAIN ? 100 : 500;
    for (int i = 0; i < count; i++) {
        if (!self->is_server) {
            SEND_PATTERN(conn, i * 13 % (longest + 1), i);
            continue;
        }
        if (i % (count / 2) == 0)
            sleep_ms(20);
        RECV_PATTERN(conn, i * 13 % (longest + 1), i);
    }
    part(self, conn);
}

void test(void) {
    for (size_t i = 0; i < COUNT(shapes); i++) {
        for (size_t other = i; other <= i + 1; other++) {
            server_shape = &shapes[i];
            client_shape = &shapes[other % COUNT(shapes)];
            printf("shapes %zu and %zu\n", i, other % COUNT(shapes));
            run_pair(BY_CM | ANY_WIRE | FLOODS, stream, stream);
        }
    }
}
