// What thousands of connections cost one server thread on the embedded device. docs/servers.md explains
// the figures. The exit status is 1 if one misses its limit.
//
// The first process only gives orders and reads clocks. It forks echo servers, and clients for each.
#include "scale.h"

#include <sys/resource.h>

enum {
    FEW = 1000,
    MANY = 10000,
    DESCRIPTORS = 1024,
    IDLE_SECONDS = 25, // two and a half keepalive periods
    SETTLE_SECONDS = 2,
    LATENCY_ROUNDS = 21,
    GROWTH_ROUNDS = 5,
};

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

static double total(memory used) {
    return used.resident + used.registered;
}

static bool missed;

static void show(const char *what, double value, const char *unit) {
    printf("  %-52s %8.2f %s\n", what, value, unit);
}

static void judge(const char *what, double value, const char *unit, double limit) {
    printf("  %-52s %8.2f %-4s limit %-3g %s\n", what, value, unit, limit, value <= limit ? "ok" : "MISSED");
    missed |= value > limit;
}

// Takes two series that were measured in turns, so that each ratio is of neighbours in time.
static void compare(double *fewer, double *more, size_t rounds, const char *unit, double limit) {
    double ratios[rounds];
    for (size_t round = 0; round < rounds; round++)
        ratios[round] = more[round] / fewer[round];
    show("with fewer connections", median(fewer, rounds), unit);
    show("with more", median(more, rounds), unit);
    judge("ratio", median(ratios, rounds), "x", limit);
}

static void measure_memory(const rig *crowd, const char *when) {
    sleep(SETTLE_SECONDS);
    memory used = order_one(crowd, ASK_SERVER).used;
    printf("Memory for each of %d idle connections, %s\n", FEW, when);
    show("server, resident", used.resident / FEW, "KiB");
    show("server, registered", used.registered / FEW, "KiB");
    judge("server, both", total(used) / FEW, "KiB", 64);
    show("a client, both", total(order_one(crowd, COUNT_OWN).used) / (FEW / CLIENTS), "KiB");
}

static void measure_idle(const rig *crowd) {
    clockid_t cpu;
    require(clock_getcpuclockid(crowd->server.pid, &cpu) == 0, "find the server's clock");
    printf("An idle server with %d connections, over %d s\n", FEW, IDLE_SECONDS);
    double before = seconds(cpu);
    sleep(IDLE_SECONDS);
    judge("share of a core, with the device's thread", (seconds(cpu) - before) / IDLE_SECONDS * 100, "%", 1);
}

static void measure_latency(const rig *crowd) {
    rig alone = start_rig(1, 1);
    order_all(&alone, OPEN);
    const rig *rigs[] = {&alone, crowd};
    double ns[STATISTICS][2][LATENCY_ROUNDS];
    for (int round = 0; round < LATENCY_ROUNDS; round++) {
        for (int i = 0; i < 2; i++) {
            pin(rigs[i]->server, 0);
            pin(rigs[i]->clients[0], 1);
            report timed = order_one(rigs[i], TIME_ROUND_TRIPS);
            ns[MEDIAN][i][round] = timed.ns[MEDIAN];
            ns[MEAN][i][round] = timed.ns[MEAN];
        }
    }
    stop_rig(&alone);
    for (int statistic = 0; statistic < STATISTICS; statistic++) {
        printf("%s round trip of %d bytes: one connection alone, and among %d\n",
               statistic == MEAN ? "Mean" : "Median", SMALL, FEW);
        compare(ns[statistic][0], ns[statistic][1], LATENCY_ROUNDS, "ns", 2);
    }
}

static void measure_growth(void) {
    enum { OPENING, CLOSING, MEMORY, COSTS };
    const char *names[] = {"connect and echo", "close", "memory that they add to the server"};
    const char *units[] = {"ms", "ms", "MiB"};
    const int sizes[] = {FEW, MANY};
    double costs[COSTS][2][GROWTH_ROUNDS];
    for (int round = 0; round < GROWTH_ROUNDS; round++) {
        for (int i = 0; i < 2; i++) {
            rig fresh = start_rig(CLIENTS, sizes[i]);
            costs[OPENING][i][round] = order_all(&fresh, OPEN) * 1000;
            costs[MEMORY][i][round] = (total(order_one(&fresh, ASK_SERVER).used) - total(fresh.empty)) / 1024;
            costs[CLOSING][i][round] = order_all(&fresh, CLOSE) * 1000;
            stop_rig(&fresh);
        }
    }
    for (int cost = 0; cost < COSTS; cost++) {
        printf("%d against %d connections: %s\n", MANY, FEW, names[cost]);
        compare(costs[cost][0], costs[cost][1], GROWTH_ROUNDS, units[cost], 12);
    }
}

int main(void) {
    char fabric[32], limit[32];
    snprintf(fabric, sizeof fabric, "scale-%d", getpid());
    snprintf(limit, sizeof limit, "locked-memory=%zu", LOCKABLE);
    setenv("RDMAKIT_DEVICE", "soft", true);
    setenv("RDMAKIT_SOFT_FABRIC", fabric, true);
    setenv("RDMAKIT_SOFT_LIMIT", limit, true);
    setenv("RDMAKIT_SOFT_QUIET", "1", true);
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, DESCRIPTORS}) == 0, "limit descriptors");
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("One server thread on an SRQ, %d client processes, %d descriptors each\n", CLIENTS, DESCRIPTORS);

    rig crowd = start_rig(CLIENTS, FEW);
    order_all(&crowd, OPEN);
    measure_memory(&crowd, "after one small echo");
    order_all(&crowd, EXERCISE);
    measure_memory(&crowd, "after 1 MiB each way");
    measure_idle(&crowd);
    measure_latency(&crowd);
    stop_rig(&crowd);
    measure_growth();
    return missed;
}
