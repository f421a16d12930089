// When rdk_poller_close returns, its members are free for another poller, even if another thread is closing
// one.
#include "serving.h"

#include <pthread.h>

#define ROUNDS (on_real_device() ? 100 : 3000)

static pthread_barrier_t start;
static rdk_listener *doomed;

static void *close_members(void *unused) {
    for (int i = 0; i < ROUNDS; i++) {
        pthread_barrier_wait(&start);
        rdk_listener_close(doomed);
        pthread_barrier_wait(&start);
    }
    return unused;
}

static void play(side *self) {
    pthread_t thread;
    pthread_barrier_init(&start, NULL, 2);
    CHECK_EQ(pthread_create(&thread, NULL, close_members, NULL), 0);
    rdk_poller *poller = poller_of(NULL);
    CHECK_OK(rdk_poller_add_listener(poller, start_listening(self), NULL));
    for (int i = 0; i < ROUNDS; i++) {
        rdk_poller *next = poller_of(NULL);
        CHECK_OK(rdk_listen(address_of(self->host, 0), &self->options, &doomed));
        CHECK_OK(rdk_poller_add_listener(poller, doomed, NULL));
        pthread_barrier_wait(&start);
        // Pauses of all lengths make the two closes meet at each step.
        for (volatile int spin = i * 97 % 20000; spin > 0; spin--)
            ;
        rdk_poller_close(poller);
        CHECK_OK(rdk_poller_add_listener(poller = next, self->listener, NULL));
        pthread_barrier_wait(&start);
    }
    CHECK_EQ(pthread_join(thread, NULL), 0);
    rdk_poller_close(poller);
}

void test(void) {
    run_alone(BY_CM | FRAMED, play);
}
