// A tour of the API, for tests of the conditions that a calling thread may be in.
#ifndef TOUR_H
#define TOUR_H

#include "harness.h"

// Plays either side, in any way. The thread can be cancelled only within the library's calls, and is left
// with cancellation disabled.
role take_tour;

#endif
