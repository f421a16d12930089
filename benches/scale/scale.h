// What the parts of the benchmark share. main.c says what it measures.
#ifndef SCALE_H
#define SCALE_H

#include "example.h"

#include <time.h>

enum { CLIENTS = 4, SMALL = 8 };

// The locked-memory limit that the device is given, far above any need.
static const size_t LOCKABLE = (size_t)16 << 30;

static inline void require(bool holds, const char *step) {
    if (!holds)
        err(2, "cannot %s", step);
}

static inline double seconds(clockid_t clock) {
    struct timespec now;
    require(clock_gettime(clock, &now) == 0, "read a clock");
    return now.tv_sec + now.tv_nsec / 1e9;
}

// main.c

double median(double *values, size_t count);

// memory.c

typedef struct memory {
    double resident, registered; // in KiB
} memory;

memory census(rdk_domain *domain);

// worker.c

typedef enum order { OPEN, CLOSE, EXERCISE, TIME_ROUND_TRIPS, ASK_SERVER, COUNT_OWN } order;

// The median shrugs off other programs on the machine, and the mean shows stalls that are rare.
enum { MEDIAN, MEAN, STATISTICS };

typedef struct report {
    int port;
    memory used;
    double ns[STATISTICS]; // of a round trip
} report;

_Noreturn void run_server(int link);
_Noreturn void run_client(int link, int port, int count);

// rig.c

typedef struct worker {
    pid_t pid;
    int link;
} worker;

typedef struct rig {
    worker server, clients[CLIENTS];
    int client_count;
    memory empty; // the server's, before the first connection
} rig;

rig start_rig(int clients, int connections);
void stop_rig(const rig *old);
report order_one(const rig *at, order next);
double order_all(const rig *at, order next);
void pin(worker who, int nth);

#endif
