#include "serving.h"

#include <signal.h>
#include <sys/prctl.h>

rdk_poller *poller_of(rdk_conn *conn) {
    rdk_poller *poller;
    CHECK_OK(rdk_poller_create(NULL, &poller));
    if (conn)
        CHECK_OK(rdk_poller_add(poller, conn, NULL));
    return poller;
}

rdk_event expect_event(place at, rdk_poller *poller, unsigned flags) {
    rdk_event event;
    check_ok(at, rdk_poller_wait(poller, &event, 1, PATIENCE));
    check_equal(at, event.events, flags);
    return event;
}

uint64_t expect_completion(place at, rdk_conn *conn, uint64_t tag) {
    rdk_completion done;
    check_ok(at, rdk_poll(conn, &done, 1, PATIENCE));
    check_ok(at, done.status);
    check_equal(at, (long long)done.tag, (long long)tag);
    check_equal(at, done.from_peer, false);
    return done.value;
}

rdk_domain *share_receives(side *self, int depth) {
    rdk_domain *domain;
    CHECK_OK(rdk_domain_open(self->host, NULL, &domain));
    CHECK_OK(rdk_srq_create(domain, &(rdk_options){.recv_depth = depth}, &self->options.srq));
    return domain;
}

int tiny_srq_depth(int connections) {
    return on_iwarp() ? 8 * connections : 8;
}

rdk_region *offer_region(side *self, rdk_domain *domain, size_t len) {
    rdk_region *region;
    CHECK_OK(rdk_region_alloc(domain, len, all_rights(), &region));
    tell_region(self, region);
    return region;
}

void tell_region(side *self, const rdk_region *region) {
    rdk_remote remote = rdk_region_remote(region);
    tell(self, &remote, sizeof remote);
}

rdk_remote hear_region(side *self) {
    rdk_remote remote;
    hear(self, &remote, sizeof remote);
    return remote;
}

rdk_op_kind small_fetch(void) {
    return on_iwarp() ? RDK_OP_READ : RDK_OP_FETCH_ADD;
}

void be_target(side *self) {
    rdk_conn *conn = join(self);
    rdk_region *region = offer_region(self, rdk_conn_domain(conn), sizeof(uint64_t));
    close_after_peer(conn);
    rdk_region_close(region);
}

int send_until_blocked(rdk_conn *conn, size_t len) {
    enum { MOST = 100000, STAYS_MS = 200 };
    for (int sent = 0; sent < MOST; sent++) {
        void *data = new_pattern(len, sent);
        int result = rdk_send(conn, data, len, STAYS_MS);
        free(data);
        if (result == RDK_ETIMEDOUT)
            return sent;
        CHECK_OK(result);
    }
    fail_at(HERE("rdk_send"), "took %d messages that nobody read", MOST);
}

void ping(rdk_conn *conn, size_t len, uint64_t seed) {
    SEND_PATTERN(conn, len, seed);
    RECV_PATTERN(conn, len, seed);
}

void be_served(side *self) {
    rdk_conn *conn = join(self);
    for (int i = 0; i < 30; i++)
        ping(conn, 500 * i, i);
    CHECK_OK(rdk_close(conn));
}

void echo_until_closed(rdk_poller *poller, int connections) {
    while (connections > 0) {
        rdk_event event;
        CHECK_OK(rdk_poller_wait(poller, &event, 1, PATIENCE));
        rdk_conn *conn = event.conn;
        if (event.events & RDK_EVENT_REQUEST) {
            int result = rdk_accept(event.listener, 0, &conn);
            if (result != RDK_ETIMEDOUT) {
                CHECK_OK(result);
                CHECK_OK(rdk_poller_add(poller, conn, NULL));
            }
        } else if (event.events & RDK_EVENT_READABLE) {
            struct iovec message;
            CHECK_EQ(rdk_borrow(conn, &message, 1, 0), 1);
            CHECK_OK(rdk_send(conn, message.iov_base, message.iov_len, PATIENCE));
            CHECK_OK(rdk_release(conn));
        } else if (event.events & RDK_EVENT_CLOSED) {
            close_after_peer(conn);
            connections--;
        }
    }
}

void close_after_peer(rdk_conn *conn) {
    CHECK_EQ(rdk_peek(conn, PATIENCE), RDK_ECLOSED);
    // The peer may have closed before its device's last acknowledgement got here.
    int result = rdk_close(conn);
    CHECK(result == 0 || result == RDK_ECLOSED);
}

rdk_counters counters_of(const rdk_conn *conn) {
    rdk_counters counters;
    CHECK_OK(rdk_conn_counters(conn, &counters));
    return counters;
}

rdk_info info_of(const rdk_conn *conn) {
    rdk_info info;
    CHECK_OK(rdk_conn_info(conn, &info));
    return info;
}

bool verbs_knows_the_device(void) {
    return on_real_device() || getenv("RDMAKIT_TEST_PRELOADED");
}

void restart_preloaded(void) {
    const char *folder = getenv("RDMAKIT_TEST_LIB_DIR");
    char *command;
    CHECK(asprintf(&command, "%s/rdmakit", folder ? folder : "target/release") > 0);
    setenv("RDMAKIT_TEST_PRELOADED", "1", true);
    execl(command, command, "run", "--", realpath("/proc/self/exe", NULL), NULL);
    fail_at(HERE(command), "cannot be run: %m");
}

pid_t start_example(const char *name, const char *folder, int port) {
    const char *examples = getenv("RDMAKIT_TEST_EXAMPLES");
    char *relative, *port_text;
    CHECK(asprintf(&relative, "%s/%s", examples ? examples : "build/c_examples", name) > 0);
    CHECK(asprintf(&port_text, "%d", port) > 0);
    char *path = realpath(relative, NULL);
    CHECK(path);
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (chdir(folder) == 0)
            execl(path, name, "-p", port_text, NULL);
        _exit(127);
    }
    free(relative);
    free(port_text);
    free(path);
    return pid;
}
