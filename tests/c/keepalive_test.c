// Probes find a path that has died in silence, and spare a peer that is only busy.
#include "harness.h"

enum { KEEPALIVE_MS = 1000 };

static void patient(side *self) {
    self->options.keepalive_ms = KEEPALIVE_MS;
    self->options.retry_ms = PATIENCE; // a loaded machine is no dead path
    rdk_conn *conn = join(self);
    rdk_counters counters;
    do {
        CHECK_FAILS(rdk_peek(conn, KEEPALIVE_MS / 4), RDK_ETIMEDOUT, "");
        CHECK_OK(rdk_conn_counters(conn, &counters));
    } while (counters.probes < 2);
    part(self, conn);
}

static void deserted(side *self) {
    self->options.keepalive_ms = KEEPALIVE_MS;
    rdk_conn *conn = join(self);
    meet(self);
    CHECK_FAILS(rdk_peek(conn, PATIENCE), RDK_ELOST, "no longer answers");
    rdk_close(conn);
}

// A connection made by hand has no socket or connection manager to tell of this.
static void deserter(side *self) {
    join(self);
    meet(self);
    crash();
}

void test(void) {
    run_pair(BY_CM | FRAMED, patient, join_and_part);
    run_pair(BY_HAND | FRAMED, deserted, deserter);
}
