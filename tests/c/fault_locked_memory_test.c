// The defaults fit 8 connections in 8 MiB of locked memory, and large transfers go in pieces. A limit that
// is too low is named, with the need and the remedies.
#include "serving.h"
#include "sharing.h"

#include <sys/resource.h>

enum { CONNECTIONS = 8, LARGE = 10 << 20, NOBODY = 65534 };

static void limit_locked_memory(size_t bytes) {
    char limit[64];
    snprintf(limit, sizeof limit, "locked-memory=%zu", bytes);
    add_limits(limit);
    struct rlimit now;
    CHECK_EQ(getrlimit(RLIMIT_MEMLOCK, &now), 0);
    if (bytes <= now.rlim_max)
        CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}), 0);
    if (on_real_device() && geteuid() == 0)
        CHECK_EQ(setuid(NOBODY), 0); // root is exempt from the limit
}

static void too_little(side *self) {
    limit_locked_memory(64 * KIB);
    rdk_conn *conn;
    const char *address = address_of(self->host, 0);
    CHECK_OK(rdk_listen(address, &self->options, &self->listener));
    address = address_of(self->host, rdk_listener_port(self->listener));
    CHECK_FAILS(rdk_connect(address, &self->options, &conn), RDK_ENOMEM, "limit is 64 KiB");
    const char *words[] = {"a memory region of 5", "`ulimit -l", "`--ulimit memlock", "`LimitMEMLOCK"};
    for (size_t i = 0; i < COUNT(words); i++)
        CHECK_CONTAINS(rdk_last_error(), words[i]);
}

static void join_all(side *self, rdk_conn *conns[CONNECTIONS]) {
    for (int i = 0; i < CONNECTIONS; i++)
        conns[i] = join(self);
}

static void part_all(side *self, rdk_conn *conns[CONNECTIONS]) {
    for (int i = 0; i < CONNECTIONS; i++)
        part(self, conns[i]);
}

static void unlimited(side *self) {
    rdk_conn *conns[CONNECTIONS];
    join_all(self, conns);
    rdk_region *region =
        new_region(rdk_conn_domain(conns[0]), NULL, LARGE, RDK_REMOTE_READ | RDK_REMOTE_WRITE);
    tell_region(self, region);
    for (int i = 0; i < CONNECTIONS; i++)
        RECV_PATTERN(conns[i], i ? MIB / 2 : LARGE, i);
    part_all(self, conns);
    rdk_region_close(region);
}

static void limited(side *self) {
    limit_locked_memory(8 * MIB);
    rdk_conn *conns[CONNECTIONS];
    join_all(self, conns);
    rdk_remote remote = hear_region(self);
    for (int i = 0; i < CONNECTIONS; i++)
        SEND_PATTERN(conns[i], i ? MIB / 2 : LARGE, i);
    char *data = new_pattern(LARGE, 1);
    CHECK_OK(rdk_write(conns[0], data, LARGE, &remote, 0, PATIENCE));
    memset(data, 0, LARGE);
    CHECK_OK(rdk_read(conns[0], data, LARGE, &remote, 0, PATIENCE));
    CHECK_PATTERN(data, LARGE, 1);
    free(data);
    part_all(self, conns);
}

void test(void) {
    run_alone(BY_LISTENER | FRAMED, too_little);
    run_pair(BY_CM | FRAMED, unlimited, limited);
}
