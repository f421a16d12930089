// A connection fails inside a data call, which then reaches the device's control calls and closes sockets.
// None of that may act on a pending cancel, or need much stack.
#include "serving.h"

#include <pthread.h>

static enum { CRASHES, CLOSES, REFUSES_ACCESS, MISHAPS } mishap;
static enum { SENDING, RECEIVING, POLLING, CALLS } call;

typedef struct victim {
    rdk_conn *conn;
    rdk_poller *poller;
    rdk_remote revoked;
    ssize_t result;
    bool has_finished;
} victim;

// AddressSanitizer keeps the marks of a frame that a cancel unwinds, so this one must have ended by then.
__attribute__((noinline)) static ssize_t call_until_failure(victim *self) {
    static char bytes[4 * KIB];
    ssize_t result = 0;
    if (mishap == REFUSES_ACCESS)
        result =
            rdk_post(self->conn,
                     &(rdk_op){.kind = RDK_OP_READ, .buffer = bytes, .len = 8, .remote = &self->revoked}, 1);
    while (result >= 0) {
        rdk_event event;
        if (call == SENDING)
            result = rdk_send(self->conn, bytes, sizeof bytes, PATIENCE);
        else if (call == RECEIVING)
            result = rdk_recv(self->conn, bytes, sizeof bytes, PATIENCE);
        else if ((result = rdk_poller_wait(self->poller, &event, 1, PATIENCE)) == 1)
            result = rdk_peek(self->conn, PATIENCE);
    }
    return result;
}

static void *fail_while_cancelled(void *argument) {
    victim *self = argument;
    pthread_cancel(pthread_self());
    self->result = call_until_failure(self);
    self->has_finished = true;
    pthread_testcancel();
    return NULL;
}

static void survivor(side *self) {
    victim it = {.conn = join(self)};
    it.revoked = hear_region(self);
    it.poller = call == POLLING ? poller_of(it.conn) : NULL;
    meet(self);
    void *end = run_on_small_stack(fail_while_cancelled, &it);
    CHECK(it.has_finished && end == PTHREAD_CANCELED);
    CHECK(it.result == RDK_ELOST || it.result == RDK_ECLOSED || it.result == RDK_EACCESS);
    rdk_poller_close(it.poller);
    rdk_close(it.conn);
    if (mishap == REFUSES_ACCESS)
        meet(self);
}

static void peer(side *self) {
    rdk_conn *conn = join(self);
    rdk_region_close(offer_region(self, rdk_conn_domain(conn), 8));
    meet(self);
    if (mishap == CRASHES)
        crash();
    if (mishap == REFUSES_ACCESS)
        meet(self);
    rdk_close(conn);
}

void test(void) {
    for (mishap = CRASHES; mishap < MISHAPS; mishap++)
        for (call = SENDING; call < CALLS; call++) {
            printf("mishap %d, call %d\n", mishap, call);
            run_pair(BY_LISTENER | FRAMED, survivor, peer);
        }
}
