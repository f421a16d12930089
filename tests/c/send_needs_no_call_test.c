// After a send has succeeded, the message arrives without any further call by the sender.
#include "harness.h"

static void one_way(side *self) {
    const size_t sizes[] = {0, 8, 5000, MIB + 3};
    rdk_conn *conn = join(self);
    for (size_t i = 0; i < COUNT(sizes) - !!(self->way & PLAIN); i++) {
        if (self->is_server)
            RECV_PATTERN(conn, sizes[i], i);
        else
            SEND_PATTERN(conn, sizes[i], i);
        meet(self);
    }
    part(self, conn);
}

void test(void) {
    run_pair(EVERY_WAY, one_way, one_way);
}
