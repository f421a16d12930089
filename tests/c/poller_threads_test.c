// A thread that sleeps in a poller hears of what another thread adds to it and posts.
#include "serving.h"

#include <pthread.h>
#include <semaphore.h>

enum { ROUNDS = 200 };

static rdk_poller *poller;
static sem_t polled;

static void *take_completions(void *unused) {
    for (int i = 0; i < ROUNDS; i++) {
        EXPECT_COMPLETION(EXPECT_EVENT(poller, RDK_EVENT_COMPLETION).conn, i);
        CHECK_EQ(sem_post(&polled), 0);
    }
    return unused;
}

static void poster(side *self) {
    self->options.keepalive_ms = RDK_OFF;
    rdk_conn *conn = join(self);
    rdk_remote counter = hear_region(self);
    CHECK_OK(rdk_poller_create(&(rdk_options){.spin_us = RDK_OFF}, &poller));
    CHECK_EQ(sem_init(&polled, 0, 0), 0);
    pthread_t waiter;
    CHECK_EQ(pthread_create(&waiter, NULL, take_completions, NULL), 0);
    sleep_ms(A_WHILE);

    CHECK_OK(rdk_poller_add(poller, conn, NULL));
    for (int i = 0; i < ROUNDS; i++) {
        CHECK_EQ(rdk_post(conn, &(rdk_op){.kind = small_fetch(), .tag = i, .remote = &counter}, 1), 1);
        CHECK_EQ(sem_wait(&polled), 0);
    }
    CHECK_EQ(pthread_join(waiter, NULL), 0);
    CHECK_OK(rdk_close(conn));
    rdk_poller_close(poller);
}

void test(void) {
    run_pair(BY_CM | ANY_WIRE, poster, be_target);
}
