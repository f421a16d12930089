// Every call works on the smallest stack that a thread can have.
#include "tour.h"

static void *tour(void *self) {
    take_tour(self);
    return NULL;
}

static void play(side *self) {
    run_on_small_stack(tour, self);
}

void test(void) {
    run_pair(ANY_SETUP | FRAMED, play, play);
}
