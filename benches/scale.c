// What thousands of connections cost one server thread on the embedded device. docs/servers.md explains
// the figures. The exit status is 1 if one misses its limit.
//
// The first process only gives orders and reads clocks. It forks echo servers, and clients for each.
#include "example.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

enum {
    FEW = 1000,
    MANY = 10000,
    CLIENTS = 4,
    DESCRIPTORS = 1024,
    IDLE_SECONDS = 25, // two and a half keepalive periods
    LATENCY_ROUNDS = 21,
    GROWTH_ROUNDS = 5,
    SAMPLES = 5000,
    TRIPS_IN_SAMPLE = 4,
    SMALL = 8,
    LARGE = 16 << 10,
    LARGE_ECHOES = 64,
    CENSUS = 1, // the length of the message that asks a server for its memory
    PAGE = 4096,
    TIMEOUT_MS = 60000,
};

// The locked-memory limit that the device is given, far above any need.
static const size_t LOCKABLE = (size_t)16 << 30;

static void require(bool holds, const char *step) {
    if (!holds)
        err(2, "cannot %s", step);
}

static double seconds(clockid_t clock) {
    struct timespec now;
    require(clock_gettime(clock, &now) == 0, "read a clock");
    return now.tv_sec + now.tv_nsec / 1e9;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

// ---- Memory ----

typedef struct memory {
    double resident, registered; // in KiB
} memory;

static double resident_kib(void) {
    char line[128];
    double kib = -1;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    require(file, "open smaps_rollup");
    while (fgets(line, sizeof line, file) && sscanf(line, "Rss: %lf", &kib) != 1)
        ;
    fclose(file);
    require(kib >= 0, "find the resident size");
    return kib;
}

// The device counts registered pages against its limit, so they are that less the most that still registers.
static double registered_kib(rdk_domain *domain) {
    size_t fits = 0;
    for (size_t step = LOCKABLE / 2; step >= PAGE; step /= 2) {
        rdk_region *region;
        int result = rdk_region_alloc(domain, fits + step, 0, &region);
        if (result == RDK_ENOMEM)
            continue;
        check(result);
        rdk_region_close(region);
        fits += step;
    }
    return (LOCKABLE - fits) / 1024.0;
}

static memory census(rdk_domain *domain) {
    double resident = resident_kib();
    return (memory){resident, registered_kib(domain)};
}

static double total(memory used) {
    return used.resident + used.registered;
}

// ---- Workers ----

typedef struct worker {
    pid_t pid;
    int link;
} worker;

typedef enum order { OPEN, CLOSE, EXERCISE, TIME_ROUND_TRIPS, ASK_SERVER, COUNT_OWN } order;

// The median shrugs off other programs on the machine, and the mean shows stalls that are rare.
enum { MEDIAN, MEAN, STATISTICS };

typedef struct report {
    int port;
    memory used;
    double ns[STATISTICS]; // of a round trip
} report;

static void send_report(int link, report done) {
    require(write(link, &done, sizeof done) == sizeof done, "report");
}

static report await_report(worker from) {
    report done;
    if (read(from.link, &done, sizeof done) != sizeof done)
        errx(2, "a worker has failed");
    return done;
}

static rdk_domain *open_shared(rdk_options *options, rdk_poller **poller) {
    rdk_domain *domain;
    check(rdk_domain_open(NULL, NULL, &domain));
    check(rdk_srq_create(domain, NULL, &options->srq));
    check(rdk_poller_create(NULL, poller));
    return domain;
}

static void echo(rdk_conn *conn, rdk_domain *domain) {
    static char message[LARGE];
    ssize_t len = check(rdk_recv(conn, message, sizeof message, 0));
    if (len == CENSUS) {
        memory used = census(domain);
        check(rdk_send(conn, &used, sizeof used, TIMEOUT_MS));
    } else {
        check(rdk_send(conn, message, len, TIMEOUT_MS));
    }
}

static _Noreturn void run_server(int link) {
    rdk_options options = {0};
    rdk_poller *poller;
    rdk_listener *listener;
    rdk_domain *domain = open_shared(&options, &poller);
    check(rdk_listen("127.0.0.1:0", &options, &listener));
    check(rdk_poller_add_listener(poller, listener, NULL));
    send_report(link, (report){.port = check(rdk_listener_port(listener)), .used = census(domain)});

    for (;;) {
        rdk_event events[64];
        ssize_t count = check(rdk_poller_wait(poller, events, 64, RDK_FOREVER));
        for (const rdk_event *event = events; event < events + count; event++) {
            rdk_conn *conn = event->conn;
            if (event->events & RDK_EVENT_READABLE) {
                echo(conn, domain);
            } else if (event->events & RDK_EVENT_CLOSED) {
                check(rdk_close(conn));
            } else if (event->events & RDK_EVENT_REQUEST) {
                int result = rdk_accept(listener, 0, &conn);
                if (result != RDK_ETIMEDOUT) {
                    check(result);
                    check(rdk_poller_add(poller, conn, NULL));
                }
            }
        }
    }
}

static void round_trips(rdk_conn *conn, ssize_t len, int count) {
    static char message[LARGE];
    while (count-- > 0) {
        check(rdk_send(conn, message, len, TIMEOUT_MS));
        if (check(rdk_recv(conn, message, len, TIMEOUT_MS)) != len)
            errx(2, "an echo has the wrong length");
    }
}

static void time_round_trips(rdk_conn *conn, double ns[STATISTICS]) {
    double samples[SAMPLES], start = seconds(CLOCK_MONOTONIC), last = start;
    for (int i = 0; i < SAMPLES; i++) {
        round_trips(conn, SMALL, TRIPS_IN_SAMPLE);
        double now = seconds(CLOCK_MONOTONIC);
        samples[i] = now - last;
        last = now;
    }
    ns[MEDIAN] = median(samples, SAMPLES) / TRIPS_IN_SAMPLE * 1e9;
    ns[MEAN] = (last - start) / SAMPLES / TRIPS_IN_SAMPLE * 1e9;
}

// Meanwhile the connections wait in a poller, as a real client's would, and so probe the server.
static order await_order(int link, rdk_poller *poller) {
    struct pollfd watched[] = {{link, POLLIN, 0}, {check(rdk_poller_fd(poller)), POLLIN, 0}};
    while (!watched[0].revents) {
        if (rdk_poller_wait(poller, &(rdk_event){0}, 1, 0) != RDK_ETIMEDOUT)
            errx(2, "an idle connection has an event");
        require(poll(watched, 2, -1) > 0, "wait");
    }
    order next;
    require(read(link, &next, sizeof next) == sizeof next, "read an order");
    return next;
}

static _Noreturn void run_client(int link, int port, int count) {
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", port);
    rdk_options options = {0};
    rdk_poller *poller;
    rdk_domain *domain = open_shared(&options, &poller);
    rdk_conn *conns[count];

    for (report done = {0};;) {
        send_report(link, done);
        switch (await_order(link, poller)) {
        case OPEN:
            for (int i = 0; i < count; i++) {
                check(rdk_connect(address, &options, &conns[i]));
                check(rdk_poller_add(poller, conns[i], NULL));
                round_trips(conns[i], SMALL, 1);
            }
            break;
        case CLOSE:
            for (int i = 0; i < count; i++)
                check(rdk_close(conns[i]));
            break;
        case EXERCISE:
            for (int i = 0; i < count; i++)
                round_trips(conns[i], LARGE, LARGE_ECHOES);
            break;
        case TIME_ROUND_TRIPS:
            time_round_trips(conns[count / 2], done.ns);
            break;
        case ASK_SERVER:
            check(rdk_send(conns[0], "?", CENSUS, TIMEOUT_MS));
            check(rdk_recv(conns[0], &done.used, sizeof done.used, TIMEOUT_MS));
            break;
        case COUNT_OWN:
            done.used = census(domain);
            break;
        }
    }
}

// Returns in both processes, as fork does.
static worker fork_worker(void) {
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "create a socket pair");
    pid_t pid = fork();
    require(pid >= 0, "fork");
    if (pid == 0)
        require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "tie a worker to its parent");
    close(ends[pid == 0]);
    return (worker){pid, ends[pid != 0]};
}

// ---- A rig: one server and its clients ----

typedef struct rig {
    worker server, clients[CLIENTS];
    int client_count;
    memory empty; // the server's, before the first connection
} rig;

static rig start_rig(int clients, int connections) {
    rig new = {.server = fork_worker(), .client_count = clients};
    if (new.server.pid == 0)
        run_server(new.server.link);
    report listening = await_report(new.server);
    new.empty = listening.used;
    for (int i = 0; i < clients; i++) {
        new.clients[i] = fork_worker();
        if (new.clients[i].pid == 0)
            run_client(new.clients[i].link, listening.port, connections / clients);
        await_report(new.clients[i]);
    }
    return new;
}

// The server is frozen first, so that it does not complain of its clients' deaths.
static void stop_rig(const rig *old) {
    require(kill(old->server.pid, SIGSTOP) == 0, "stop a server");
    require(waitpid(old->server.pid, NULL, WUNTRACED) > 0, "wait for a server");
    for (int i = 0; i <= old->client_count; i++) {
        worker ending = i < old->client_count ? old->clients[i] : old->server;
        require(kill(ending.pid, SIGKILL) == 0 && waitpid(ending.pid, NULL, 0) > 0, "end a worker");
        close(ending.link);
    }
}

static void give(worker client, order next) {
    require(write(client.link, &next, sizeof next) == sizeof next, "give an order");
}

static report order_one(const rig *at, order next) {
    give(at->clients[0], next);
    return await_report(at->clients[0]);
}

// Returns the seconds until the last client is through.
static double order_all(const rig *at, order next) {
    double start = seconds(CLOCK_MONOTONIC);
    for (int i = 0; i < at->client_count; i++)
        give(at->clients[i], next);
    for (int i = 0; i < at->client_count; i++)
        await_report(at->clients[i]);
    return seconds(CLOCK_MONOTONIC) - start;
}

// Pins a worker's first thread to the nth of the CPUs that this process may use.
static void pin(worker who, int nth) {
    cpu_set_t allowed, chosen = {0};
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0, "list the CPUs");
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && nth-- == 0)
            CPU_SET(cpu, &chosen);
    require(sched_setaffinity(who.pid, sizeof chosen, &chosen) == 0, "give each end a CPU of its own");
}

// ---- Figures ----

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
