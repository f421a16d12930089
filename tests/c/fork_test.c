// A forked child can neither use nor harm its parent's handles, and does not hide its parent's death.
#include "verbs_view.h"

#include <sys/wait.h>

static enum ibv_fork_status kernel_needs = IBV_FORK_UNNEEDED;
static int fork_inits;

enum ibv_fork_status ibv_is_fork_initialized(void) {
    return kernel_needs;
}

int ibv_fork_init(void) {
    fork_inits++;
    return 0;
}

// It slows every registration, so it is only for kernels that do not copy pinned pages.
static void init_only_if_needed(side *self) {
    (void)self;
    rdk_device_list *list = NULL;
    rdk_list_devices("hardware", &list);
    rdk_device_list_close(list);
    CHECK_EQ(fork_inits, kernel_needs == IBV_FORK_DISABLED);
}

static void await_success(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

// Messages and a write are in flight both ways at each fork.
static void fork_in_mid_traffic(side *self) {
    enum { LEN = 100 * 1024 };
    rdk_conn *conn = join(self);
    rdk_poller *poller = poller_of(conn);
    rdk_domain *domain = rdk_conn_domain(conn);
    rdk_region *region = offer_region(self, domain, LEN);
    rdk_remote remote = hear_region(self);
    char *data = new_pattern(LEN, 0);
    for (int round = 0; round < 4; round++) {
        fill_pattern(data, LEN, round);
        CHECK_EQ(
            rdk_post(conn, &(rdk_op){.kind = RDK_OP_WRITE, .data = data, .len = LEN, .remote = &remote}, 1),
            1);
        SEND_PATTERN(conn, LEN, round);
        CHECK_EQ(system("true"), 0);
        pid_t child = fork();
        if (child == 0) {
            CHECK_FAILS(rdk_peek(conn, 0), RDK_EINVAL, "fork");
            CHECK_FAILS(rdk_poller_wait(poller, &(rdk_event){0}, 1, 0), RDK_EINVAL, "fork");
            CHECK_FAILS(rdk_region_alloc(domain, 1, 0, &(rdk_region *){0}), RDK_EINVAL, "fork");
            if (self->listener)
                CHECK_FAILS(rdk_accept(self->listener, 0, &(rdk_conn *){0}), RDK_EINVAL, "fork");
            rdk_listener_close(self->listener);
            rdk_poller_close(poller);
            rdk_region_close(region);
            CHECK_FAILS(rdk_close(conn), RDK_EINVAL, "fork");
            _exit(0);
        }
        await_success(child);
        EXPECT_COMPLETION(conn, 0);
        RECV_PATTERN(conn, LEN, round);
        CHECK_PATTERN(rdk_region_data(region), LEN, round);
        meet(self);
    }
    free(data);
    part(self, conn);
    join_and_part(self);
    rdk_region_close(region);
    rdk_poller_close(poller);
}

static void forker(side *self) {
    rdk_conn *conn = join(self);
    SEND_PATTERN(conn, 100, 1);
    SEND_PATTERN(conn, 100 * KIB, 2);
    CHECK_OK(rdk_flush(conn, PATIENCE));

    if (fork() == 0) {
        meet(self); // outlives its parent until the peer has seen the death
        _exit(0);
    }
    crash();
}

static void peer(side *self) {
    self->options.keepalive_ms = RDK_OFF;
    rdk_conn *conn = join(self);
    RECV_PATTERN(conn, 100, 1);
    RECV_PATTERN(conn, 100 * KIB, 2);
    CHECK_FAILS(rdk_peek(conn, PATIENCE), RDK_ELOST, "gone");
    meet(self);
    CHECK_OK(rdk_close(conn));
}

void test(void) {
    run_pair(BY_LISTENER | FRAMED, peer, forker);
    run_pair(BY_LISTENER | FRAMED, fork_in_mid_traffic, fork_in_mid_traffic);
    run_alone(BY_CM | FRAMED, init_only_if_needed);
    kernel_needs = IBV_FORK_DISABLED;
    run_alone(BY_CM | FRAMED, init_only_if_needed);
}
