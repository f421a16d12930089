#include "measure.h"

#include <errno.h>
#include <sched.h>

void pin(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set) != 0)
        fail("cannot run on CPU %d: %s; choose others with --cpus", cpu, strerror(errno));
}
