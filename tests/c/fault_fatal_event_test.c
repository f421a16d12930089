// When the device fails, so does every call that waits on it.
#include "serving.h"

#include <pthread.h>

enum { RECEIVER, SENDER, POLLED, FUSE, CONNECTIONS, FATAL_REQUEST = 200 };

static rdk_conn *conns[CONNECTIONS];
static const char cause[] = "the device failed or was removed";

static void *receive(void *unused) {
    CHECK_FAILS(rdk_peek(conns[RECEIVER], PATIENCE), RDK_ELOST, cause);
    return unused;
}

static void *send_to_a_full_window(void *unused) {
    int result;
    while ((result = rdk_send(conns[SENDER], "x", 1, PATIENCE)) == 0)
        ;
    CHECK_FAILS(result, RDK_ELOST, cause);
    return unused;
}

static void *wait_in_a_poller(void *unused) {
    rdk_poller *poller = poller_of(conns[POLLED]);
    EXPECT_EVENT(poller, RDK_EVENT_CLOSED);
    CHECK_FAILS(rdk_peek(conns[POLLED], 0), RDK_ELOST, cause);
    rdk_poller_close(poller);
    return unused;
}

static void *accept_more(void *listener) {
    CHECK_FAILS(rdk_accept(listener, PATIENCE, &(rdk_conn *){0}), RDK_ENODEV, "device failed or was removed");
    return NULL;
}

static bool shares_a_queue;

static void stricken(side *self) {
    char fault[32];
    snprintf(fault, sizeof fault, "fatal=%d", FATAL_REQUEST);
    add_fault(fault);
    self->options.keepalive_ms = RDK_OFF;
    if (shares_a_queue)
        rdk_domain_close(share_receives(self, 0));
    for (int c = 0; c < CONNECTIONS; c++)
        conns[c] = join(self);
    rdk_remote remote = hear_region(self);

    void *(*waiters[])(void *) = {receive, send_to_a_full_window, wait_in_a_poller, accept_more};
    pthread_t threads[COUNT(waiters)];
    for (size_t i = 0; i < COUNT(waiters); i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, waiters[i], self->listener), 0);
    sleep_ms(A_WHILE);
    int result;
    while ((result = rdk_write(conns[FUSE], "x", 1, &remote, 0, PATIENCE)) == 0)
        ;
    CHECK_FAILS(result, RDK_ELOST, cause);
    for (size_t i = 0; i < COUNT(waiters); i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    for (int c = 0; c < CONNECTIONS; c++)
        rdk_close(conns[c]);
    rdk_srq_close(self->options.srq);
    meet(self);
}

static void peer(side *self) {
    self->options.close_timeout_ms = A_WHILE;
    for (int c = 0; c < CONNECTIONS; c++)
        conns[c] = join(self);
    rdk_region *region = offer_region(self, rdk_conn_domain(conns[FUSE]), 8);
    meet(self);
    for (int c = 0; c < CONNECTIONS; c++)
        rdk_close(conns[c]);
    rdk_region_close(region);
}

static void stricken_in_the_setup(side *self) {
    add_fault("fatal=1");
    rdk_qp *qp;
    rdk_endpoint own;
    CHECK_OK(rdk_qp_create(&self->options, &qp));
    CHECK_OK(rdk_qp_transition(qp, RDK_QP_INIT, NULL));
    CHECK_OK(rdk_qp_address(qp, &own));
    rdk_conn *fuse = join(self);
    CHECK_EQ(rdk_send(fuse, "x", 1, PATIENCE) == 0 ? rdk_flush(fuse, PATIENCE) : RDK_ELOST, RDK_ELOST);
    CHECK_FAILS(rdk_qp_transition(qp, RDK_QP_RTR, &own), RDK_ENODEV, "soft0:1 failed or was removed");
    rdk_qp_close(qp);
    rdk_close(fuse);
    meet(self);
}

static void bystander(side *self) {
    self->options.close_timeout_ms = A_WHILE;
    rdk_conn *conn = join(self);
    meet(self);
    rdk_close(conn);
}

void test(void) {
    if (on_real_device())
        skip("only the embedded device injects faults");
    run_pair(BY_LISTENER | FRAMED, stricken, peer);
    run_pair(BY_TCP | FRAMED, bystander, stricken_in_the_setup);
    shares_a_queue = true;
    run_pair(BY_CM | FRAMED, stricken, peer);
}
