// Every call works on the smallest stack that a thread can have.
#include "tour.h"

#include <limits.h>
#include <pthread.h>

static void *tour(void *self) {
    take_tour(self);
    return NULL;
}

static void play(side *self) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK_EQ(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN), 0);
    CHECK_EQ(pthread_create(&thread, &attributes, tour, self), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

void test(void) {
    run_pair(ANY_SETUP | FRAMED, play, play);
}
