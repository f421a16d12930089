// Whichever step of a setup fails, on either end, the next try works, and in the end the process holds
// just what it would have held without the failure. Each verbs call fails in turn, then each descriptor.
#include "leak_usage.h"

#include <sys/mman.h>
#include <sys/resource.h>

enum { MOST_OBJECTS = 256, NEVER = 1000000 };
enum variant { USUAL, SHARED_QUEUE, XRC };

// What a process was left with, and whether it met its failure.
typedef struct remains {
    usage usage;
    int objects;
    bool failed;
} remains;

static remains *found; // shared with the parent
static enum variant variant;
static int failing_call, spare_descriptors;
static unsigned long objects[MOST_OBJECTS];

static bool names(const char *line, const char *word) {
    const char *at = strstr(line, word);
    return at && at < strchr(line, '(');
}

static void note_object(unsigned long address, bool is_alive) {
    int i = 0;
    while (i < found->objects && objects[i] != address)
        i++;
    if (is_alive && i == found->objects && i < MOST_OBJECTS)
        objects[found->objects++] = address;
    else if (!is_alive && i < found->objects)
        objects[i] = objects[--found->objects];
}

// Keeps the set of live verbs objects, from lines such as "ibv_alloc_pd(context=0x10) = 0x20".
static void read_trace(rdk_log_level level, const char *line, void *user) {
    (void)level, (void)user;
    found->failed |= strstr(line, "injected fault") != NULL;
    const char *first = strstr(line, "=0x"), *result = strstr(line, ") = ");
    if (!result)
        return;
    unsigned long made = strtoul(result + 4, NULL, 16), used = first ? strtoul(first + 1, NULL, 16) : 0;
    bool ends = names(line, "_destroy") || names(line, "_dealloc") || names(line, "_dereg") ||
                names(line, "_close") || names(line, "_free");
    if (ends)
        note_object(used, strcmp(result, ") = ok") != 0);
    else if (strncmp(result, ") = 0x", 6) == 0)
        note_object(made, true);
    else if (names(line, "rdma_") && strstr(line, "(id=") && !names(line, "_create"))
        note_object(used, true); // An id is not a call's result, so it counts from its first use.
}

// Both ends of a connection, and all that they need.
typedef struct world {
    rdk_domain *domain;
    rdk_srq *srq;
    rdk_listener *listener;
    rdk_qp *qps[2];
    rdk_conn *conns[2];
    rdk_region *region;
    rdk_poller *poller;
} world;

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        ssize_t code_ = (call);                                                                              \
        if (code_ < 0)                                                                                       \
            return (int)code_;                                                                               \
    } while (0)

static int connect_by_hand(world *all, const rdk_options *options) {
    rdk_endpoint addresses[2];
    for (int i = 0; i < 2; i++) {
        TRY(rdk_qp_create(options, &all->qps[i]));
        TRY(rdk_qp_address(all->qps[i], &addresses[i]));
    }
    for (int i = 0; i < 2; i++) {
        rdk_qp *qp = all->qps[i];
        all->qps[i] = NULL;
        TRY(rdk_qp_connect(qp, &addresses[!i], &all->conns[i]));
    }
    return 0;
}

static int connect_by_listener(world *all, rdk_options options) {
    rdk_options serving = options;
    serving.srq = all->srq;
    TRY(rdk_listen(address_of(test_host(), 0), &serving, &all->listener));
    TRY(rdk_connect_start(address_of(test_host(), rdk_listener_port(all->listener)), &options, all->conns));
    for (int connected = RDK_ETIMEDOUT; connected != 0 || !all->conns[1];) {
        connected = rdk_established(all->conns[0], 0);
        TRY(connected == RDK_ETIMEDOUT ? 0 : connected);
        int accepted = all->conns[1] ? 0 : rdk_accept(all->listener, 0, &all->conns[1]);
        TRY(accepted == RDK_ETIMEDOUT ? 0 : accepted);
        // A listener keeps a caller's failure to itself, and the caller may not hear of it either.
        if (connected == 0 && !all->conns[1] && rdk_peek(all->conns[0], 0) == RDK_ECLOSED)
            return RDK_ECLOSED;
    }
    return 0;
}

static int build_and_use(world *all, const side *self) {
    rdk_options options = self->options;
    options.xrc = variant == XRC;
    if (variant == SHARED_QUEUE) {
        TRY(rdk_domain_open(test_host(), NULL, &all->domain));
        TRY(rdk_srq_create(all->domain, NULL, &all->srq));
    }
    TRY(self->way & BY_HAND ? connect_by_hand(all, &options) : connect_by_listener(all, options));
    TRY(rdk_poller_create(NULL, &all->poller));
    TRY(rdk_poller_add(all->poller, all->conns[1], NULL));
    TRY(rdk_poller_fd(all->poller));
    static char sent[8000], received[sizeof sent];
    TRY(rdk_region_alloc(rdk_conn_domain(all->conns[1]), sizeof sent, RDK_REMOTE_READ, &all->region));
    rdk_remote remote = rdk_region_remote(all->region);
    if (variant != XRC)
        TRY(rdk_read(all->conns[0], received, sizeof received, &remote, 0, PATIENCE));
    fill_pattern(sent, sizeof sent, 1);
    TRY(rdk_send(all->conns[0], sent, sizeof sent, PATIENCE));
    TRY(rdk_recv(all->conns[1], received, sizeof received, PATIENCE));
    CHECK_PATTERN(received, sizeof received, 1);
    return 0;
}

static int try_everything(const side *self) {
    world all = {0};
    int code = build_and_use(&all, self);
    CHECK(code == 0 || (code != RDK_EINTERNAL && code != RDK_ETIMEDOUT && *rdk_last_error()));
    rdk_poller_close(all.poller);
    for (int i = 0; i < 2; i++) {
        rdk_close(all.conns[i]);
        rdk_qp_close(all.qps[i]);
    }
    rdk_region_close(all.region);
    rdk_listener_close(all.listener);
    rdk_srq_close(all.srq);
    rdk_domain_close(all.domain);
    return code;
}

static void fail_once(side *self) {
    char fault[32];
    snprintf(fault, sizeof fault, "call=%d", failing_call);
    setenv("RDMAKIT_SOFT_FAULT", fault, true);
    setenv("RDMAKIT_SOFT_TRACE", "1", true);
    CHECK_OK(rdk_set_log(RDK_LOG_DEBUG, read_trace, NULL));
    struct rlimit usual;
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
    if (spare_descriptors != NEVER) {
        int lowest_free = dup(STDERR_FILENO);
        close(lowest_free);
        CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free + spare_descriptors, usual.rlim_max}),
                 0);
    }
    found->failed |= try_everything(self) < 0;
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
    // A call's turn to fail may lie beyond the first try.
    bool failed_at_first = found->failed;
    if (try_everything(self) < 0) {
        CHECK(!failed_at_first);
        CHECK_OK(try_everything(self));
    }
    found->failed = failed_at_first;
    found->usage = measure_usage();
}

static remains run_with(unsigned way, int call, int descriptors) {
    failing_call = call;
    spare_descriptors = descriptors;
    *found = (remains){0};
    run_alone(way, fail_once);
    return *found;
}

static void fail_each_step(unsigned way, enum variant which) {
    variant = which;
    remains clean = run_with(way, NEVER, NEVER);
    CHECK(!clean.failed && clean.objects > 0);
    for (int by_call = 0; by_call < 2; by_call++) {
        int step = 0;
        for (;; step++) {
            remains left = by_call ? run_with(way, step + 1, NEVER) : run_with(way, NEVER, step);
            if (left.objects != clean.objects ||
                memcmp(&left.usage, &clean.usage, offsetof(usage, heap)) != 0) {
                print_usage("without a failure", clean.usage);
                print_usage("with it", left.usage);
                fail_at(HERE("a failure"), "of %s %d, way %u, variant %d, leaves %d verbs objects against %d",
                        by_call ? "call" : "descriptor", step + 1, way, which, left.objects, clean.objects);
            }
            if (!left.failed)
                break;
        }
        printf("way %u, variant %d: %d %s failed in turn\n", way, which, step,
               by_call ? "calls" : "descriptors");
        CHECK(step > 3);
    }
}

void test(void) {
    if (on_real_device())
        skip("only the embedded device injects faults");
    found = mmap(NULL, sizeof *found, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(found != MAP_FAILED);
    fail_each_step(BY_CM | FRAMED, USUAL);
    fail_each_step(BY_CM | PLAIN, SHARED_QUEUE);
    skip_on_iwarp("XRC, and no setup but rdma_cm; the rest passed");
    fail_each_step(BY_TCP | FRAMED, USUAL);
    fail_each_step(BY_CM | PLAIN, XRC);
    fail_each_step(BY_HAND | PLAIN, USUAL);
}
