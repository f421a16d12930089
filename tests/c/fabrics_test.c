// Processes on different fabrics of the embedded device neither meet nor compete for a port.
#include "harness.h"

static void server(side *self) {
    start_listening(self);
    meet(self);
}

static void stranger(side *self) {
    char fabric[100];
    snprintf(fabric, sizeof fabric, "%s-other", getenv("RDMAKIT_SOFT_FABRIC"));
    setenv("RDMAKIT_SOFT_FABRIC", fabric, true);
    self->options.connect_timeout_ms = 500;
    CHECK_EQ(connect_in_vain(self, server_address(self)), RDK_EREFUSED);
    CHECK_OK(rdk_listen(server_address(self), &self->options, &self->listener));
    meet(self);
}

void test(void) {
    if (on_real_device())
        skip("only the embedded device has fabrics");
    run_pair(BY_CM | FRAMED, server, stranger);
}
