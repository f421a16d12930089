// A message that has arrived whole no longer counts against the gather limit, though no call reads it.
#include "serving.h"

enum { LIMIT = 8 << 20, FIRST = 4 << 20, SECOND = 6 << 20 };

static void server(side *self) {
    self->options.gather_limit = LIMIT;
    rdk_conn *first = join(self), *second = join(self);
    CHECK_EQ(rdk_peek(first, PATIENCE), FIRST);
    CHECK_EQ(rdk_peek(second, PATIENCE), SECOND);
    RECV_PATTERN(first, FIRST, 1);
    RECV_PATTERN(second, SECOND, 2);
    part(self, first);
    part(self, second);
}

static void client(side *self) {
    rdk_conn *first = join(self), *second = join(self);
    SEND_PATTERN(first, FIRST, 1);
    SEND_PATTERN(second, SECOND, 2);
    part(self, first);
    part(self, second);
}

void test(void) {
    run_pair(BY_CM | FRAMED, server, client);
}
