// Under a file-size limit each call works or names the limit. None raises SIGXFSZ, which would end the test.
#include "serving.h"

#include <sys/resource.h>

static rlim_t limit;

static void limit_files(rlim_t bytes) {
    struct rlimit now;
    CHECK_EQ(getrlimit(RLIMIT_FSIZE, &now), 0);
    now.rlim_cur = bytes < now.rlim_max ? bytes : now.rlim_max;
    CHECK_EQ(setrlimit(RLIMIT_FSIZE, &now), 0);
}

static bool works(int code) {
    if (code < 0)
        CHECK_CONTAINS(rdk_last_error(), "file-size limit");
    return code >= 0;
}

static void allocate(rdk_domain *domain) {
    for (size_t len = 1; len <= (on_real_device() ? MIB : 256 * MIB); len *= 16) {
        rdk_region *region;
        if (works(rdk_region_alloc(domain, len, RDK_REMOTE_READ, &region))) {
            ((char *)rdk_region_data(region))[len - 1] = 1;
            rdk_region_close(region);
        }
    }
}

static void limited_from_the_start(side *self) {
    rdk_domain *domain;
    rdk_conn *conn;
    limit_files(limit);
    if (works(rdk_domain_open(self->host, NULL, &domain))) {
        allocate(domain);
        rdk_domain_close(domain);
    }
    if (!works(rdk_connect(server_address(self), &self->options, &conn))) {
        CHECK(limit < 100 * MIB);
        limit_files(RLIM_INFINITY);
        conn = join(self);
    }
    ping(conn, 100 * KIB, 1);
    CHECK_OK(rdk_close(conn));
}

static void limited_later(side *self) {
    rdk_conn *conn = join(self);
    limit_files(limit);
    allocate(rdk_conn_domain(conn));
    ping(conn, 100 * KIB, 1);
    CHECK_OK(rdk_close(conn));
}

static void server(side *self) {
    rdk_conn *conn = join(self);
    RECV_PATTERN(conn, 100 * KIB, 1);
    SEND_PATTERN(conn, 100 * KIB, 1);
    close_after_peer(conn);
}

void test(void) {
    const rlim_t limits[] = {0, 64 * KIB, MIB, 100 * MIB};
    for (size_t i = 0; i < COUNT(limits); i++) {
        limit = limits[i];
        printf("a limit of %llu bytes\n", (unsigned long long)limit);
        run_pair(BY_CM | FRAMED, server, limited_from_the_start);
        run_pair(BY_CM | FRAMED, server, limited_later);
    }
}
