// No call is a cancellation point. A thread whose cancel is pending from the start would stop at the first.
#include "tour.h"

#include <pthread.h>

static bool has_finished;

static void *tour_while_cancelled(void *self) {
    pthread_cancel(pthread_self());
    take_tour(self);
    has_finished = true;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    pthread_testcancel();
    return NULL;
}

static void play(side *self) {
    pthread_t thread;
    void *result;
    CHECK_EQ(pthread_create(&thread, NULL, tour_while_cancelled, self), 0);
    CHECK_EQ(pthread_join(thread, &result), 0);
    CHECK(has_finished && result == PTHREAD_CANCELED);
}

void test(void) {
    run_pair(ANY_SETUP | FRAMED, play, play);
}
