/* The one source of choices: the same seed gives the same choices everywhere. */
#pragma once

#include "world.h"

#include <stdlib.h>

/* POSIX fixes the algorithm of the rand48 family. */
static inline uint32_t below(uint32_t limit) {
    return (uint32_t)(drand48() * limit);
}

static inline uint32_t between(uint32_t least, uint32_t most) {
    return least + below(most - least + 1);
}

static inline bool one_in(uint32_t times) {
    return below(times) == 0;
}

#define ANY(array) (&(array)[below(COUNT(array))])
#define ONE_OF(...) (*ANY(((const int[]){__VA_ARGS__})))

/* Goes through an array from a random place, and gives the first `item` that meets a condition, or NULL. */
#define FIND(item, array, condition)                                                                         \
    ({                                                                                                       \
        __typeof__(&*(array)) found_ = NULL;                                                                 \
        for (size_t start_ = below(COUNT(array)), i_ = 0; i_ < COUNT(array) && !found_; i_++) {              \
            __typeof__(found_) item = &(array)[(start_ + i_) % COUNT(array)];                                \
            found_ = (condition) ? item : NULL;                                                              \
        }                                                                                                    \
        found_;                                                                                              \
    })
