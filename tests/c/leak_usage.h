// What a process holds of the system's.
#ifndef LEAK_USAGE_H
#define LEAK_USAGE_H

#include "harness.h"

typedef struct usage {
    long descriptors, threads, mappings;
    long heap;   // bytes that malloc has handed out
    long shared; // resident bytes of shared memory, where the embedded device keeps its buffers
    long resident, anonymous, address_space; // bytes; the second is the private part of the first
} usage;

// Under a memory checker, which maps and allocates in its own ways, all but the first two are 0.
usage measure_usage(void);
void print_usage(const char *when, usage now);

#endif
