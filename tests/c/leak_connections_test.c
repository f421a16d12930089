// Descriptors, threads, mappings and memory stay flat over $LEAK_CONNECTIONS connections by rdma_cm,
// however they end; over a fifth as many in each other way; and over peer processes that come and go.
#include "leak_usage.h"
#include "serving.h"
#include "sharing.h"

#include <sys/wait.h>

// Tables may grow a last time, and a ring's pages become resident as they are first used.
enum { HEAP_SLACK = 32 * 1024, SHARED_SLACK = 1536 * 1024 };
enum { ORDERLY, POLLED, UNREAD, SHUT_DOWN, REFUSED_ACCESS, REJECTED, ENDINGS };

static int connections, warm_up;

static bool is_within(usage now, usage before) {
    return now.descriptors <= before.descriptors && now.threads <= before.threads &&
           now.mappings <= before.mappings && now.heap <= before.heap + HEAP_SLACK &&
           now.shared <= before.shared + SHARED_SLACK;
}

// A device learns of a peer's exit in its own time.
static void expect_flat(usage before) {
    usage after = measure_usage();
    for (int64_t end = now_ms() + PATIENCE; !is_within(after, before) && now_ms() < end; sleep_ms(20))
        after = measure_usage();
    print_usage("before", before);
    print_usage("after ", after);
    CHECK(is_within(after, before));
}

static void be_rejected(side *self) {
    if (self->is_server) {
        rdk_request *request;
        CHECK_OK(rdk_next_request(self->listener, PATIENCE, &request));
        CHECK(rdk_request_domain(request));
        rdk_request_reject(request, "no");
    } else {
        CHECK_FAILS(rdk_connect(server_address(self), &self->options, &(rdk_conn *){0}), RDK_EREFUSED, "no");
    }
}

static void use_one_connection(side *self, int ending) {
    if (ending == REJECTED && !(self->way & BY_HAND))
        return be_rejected(self);
    rdk_conn *conn = join(self);
    rdk_region *region = new_region(rdk_conn_domain(conn), NULL, 4 * KIB, RDK_REMOTE_WRITE);
    rdk_poller *poller = ending == POLLED ? poller_of(conn) : NULL;
    send_name(conn, region);
    rdk_remote remote = receive_name(conn);
    char bytes[3000] = {0};
    CHECK_OK(rdk_write(conn, bytes, sizeof bytes, &remote, 0, PATIENCE));
    if (ending == UNREAD) {
        SEND_PATTERN(conn, 10 * KIB, 1);
        CHECK_OK(rdk_reserve(conn, 100, &(void *){0}, PATIENCE));
    }
    CHECK_OK(rdk_flush(conn, PATIENCE));
    meet(self);
    if (ending == SHUT_DOWN)
        rdk_shutdown(conn);
    if (ending == REFUSED_ACCESS) {
        rdk_remote nowhere = rdk_remote_make(4096, 8, 0);
        if (!self->is_server)
            CHECK_EQ(rdk_read(conn, bytes, 8, &nowhere, 0, PATIENCE), RDK_EACCESS);
        meet(self);
    }
    int code = rdk_close(conn);
    CHECK(code == 0 || ending == SHUT_DOWN || ending == REFUSED_ACCESS);
    rdk_poller_close(poller);
    rdk_region_close(region);
}

static void connect_often(side *self) {
    usage before = {0};
    self->options.spin_us = RDK_OFF;
    for (int i = 0; i < warm_up + connections; i++) {
        if (i == warm_up)
            before = measure_usage();
        use_one_connection(self, i % ENDINGS);
    }
    expect_flat(before);
    meet(self);
}

static void connect_often_with_srq(side *self) {
    rdk_domain_close(share_receives(self, 40));
    connect_often(self);
    rdk_srq_close(self->options.srq);
}

static int visitors(void) {
    return connections / 4;
}

static void serve_visitors(side *self) {
    usage before = {0};
    for (int i = -warm_up; i < visitors(); i++) {
        rdk_conn *conn = join(self);
        RECV_PATTERN(conn, 5000, 1);
        SEND_PATTERN(conn, 5000, 2);
        CHECK_EQ(rdk_peek(conn, PATIENCE), RDK_ELOST);
        rdk_close(conn);
        if (i == -1)
            before = measure_usage();
    }
    expect_flat(before);
}

static void send_visitors(side *self) {
    server_address(self);
    for (int i = -warm_up, status; i < visitors(); i++) {
        pid_t visitor = fork();
        if (visitor == 0) {
            rdk_conn *conn = join(self);
            SEND_PATTERN(conn, 5000, 1);
            RECV_PATTERN(conn, 5000, 2);
            _exit(EXIT_SUCCESS);
        }
        CHECK_EQ(waitpid(visitor, &status, 0), visitor);
        CHECK_EQ(status, 0);
    }
}

// What malloc keeps in a thread's cache counts as in use, and that cache fills at random.
static void restart_without_malloc_cache(void) {
    if (getenv("GLIBC_TUNABLES"))
        return;
    setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0", true);
    char *program = realpath("/proc/self/exe", NULL);
    execl(program, program, NULL);
    fail_at(HERE(program), "cannot be run: %m");
}

void test(void) {
    restart_without_malloc_cache();
    const char *wanted = getenv("LEAK_CONNECTIONS");
    bool is_brief = on_real_device() || has_profile() || getenv("RDMAKIT_TEST_CHECKER");
    connections = wanted ? atoi(wanted) : is_brief ? 2 * ENDINGS : 1000;
    // The embedded device's tables grow until they start to reuse numbers, after 256.
    warm_up = is_brief ? ENDINGS : 360;
    CHECK(connections > 0);
    if (wanted)
        alarm(0);
    run_pair(BY_CM | FRAMED, connect_often, connect_often);
    connections = connections / 5 + ENDINGS;
    run_pair(BY_TCP | BY_HAND | FRAMED, connect_often, connect_often);
    run_pair(BY_CM | PLAIN, connect_often, connect_often);
    // On Soft-RoCE an SRQ keeps its closed queue pairs until a close at least a second later.
    if (!on_real_device())
        run_pair(BY_CM | FRAMED, connect_often_with_srq, connect_often);
    run_pair(BY_CM | FRAMED, serve_visitors, send_visitors);
}
