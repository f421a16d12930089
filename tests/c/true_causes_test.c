// A setup that fails says what is known, and a device's own address leads to that device.
#include "serving.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>

static void use_two_devices(void) {
    use_profile("roce", "");
    setenv("RDMAKIT_SOFT_DEVICES", "2", true);
}

static void on_another_fabric(side *self) {
    rdk_conn *conn;
    self->options.retry_ms = 20;
    if (self->is_server) {
        rdk_request *request;
        CHECK_OK(rdk_next_request(start_listening(self), PATIENCE, &request));
        CHECK(rdk_request_accept(request, NULL, 0, &conn) < 0);
        return;
    }
    char fabric[100];
    snprintf(fabric, sizeof fabric, "%s-other", getenv("RDMAKIT_SOFT_FABRIC"));
    setenv("RDMAKIT_SOFT_FABRIC", fabric, true);
    CHECK_FAILS(rdk_connect(server_address(self), &self->options, &conn), RDK_EUNREACHABLE,
                "RDMAKIT_SOFT_FABRIC");
    CHECK(!strstr(rdk_last_error(), "firewall"));
}

static void off_the_route(side *self) {
    self->host = "127.0.82.1";
    if (self->is_server) {
        start_listening(self);
    } else {
        CHECK_OK(rdk_domain_open(NULL, &(rdk_options){.device = "soft1"}, &self->options.domain));
        for (self->options.connect_timeout_ms = 100;; self->options.connect_timeout_ms *= 2) {
            CHECK_EQ(rdk_connect(server_address(self), &self->options, &(rdk_conn *){0}), RDK_ETIMEDOUT);
            if (!strstr(rdk_last_error(), "still resolving"))
                break;
        }
        CHECK_CONTAINS(rdk_last_error(), "the request left by soft1:1; the route goes through soft0:1");
        rdk_domain_close(self->options.domain);
    }
    meet(self);
}

static void at_the_second_address(side *self) {
    self->host = "127.0.82.2";
    rdk_conn *conn = join(self);
    CHECK_EQ(strcmp(info_of(conn).device, "soft1"), 0);
    part(self, conn);
}

static atomic_bool was_warned;

static void note_warning(rdk_log_level level, const char *message, void *user) {
    (void)user;
    if (level == RDK_LOG_WARN && strstr(message, "descriptors"))
        was_warned = true;
}

// The caller has never met this process, so the embedded device needs descriptors for it too.
static void runs_out_of_descriptors(side *self) {
    struct rlimit usual;
    rdk_conn *conn;
    start_listening(self);
    CHECK_OK(rdk_set_log(RDK_LOG_WARN, note_warning, NULL));
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, usual.rlim_max}), 0);
    while (open("/dev/null", O_RDONLY) >= 0)
        ;
    CHECK_EQ(rdk_accept(self->listener, 0, &conn), RDK_ETIMEDOUT);
    meet(self);
    if (self->way & BY_TCP || on_real_device())
        for (int i = 0; i < 2; i++)
            CHECK_FAILS(rdk_accept(self->listener, PATIENCE, &conn), RDK_ENOMEM, "ulimit -n");
    else // The device itself refuses, and no request reaches the listener.
        EVENTUALLY(was_warned);
    meet(self);
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
    meet(self);
    join_and_part(self);
}

static void is_told_so(side *self) {
    // The kernel's rdma_cm needs no descriptor for a request, so there the listener quotes its own failure.
    const char *words = on_real_device() && self->way & BY_CM ? "Too many open files" : "out of descriptors";
    server_address(self);
    meet(self);
    for (int i = 0; i < 2; i++)
        CHECK_FAILS(rdk_connect(server_address(self), &self->options, &(rdk_conn *){0}), RDK_EREFUSED, words);
    meet(self);
    meet(self);
    join_and_part(self);
}

void test(void) {
    run_pair(BY_LISTENER | ANY_WIRE, runs_out_of_descriptors, is_told_so);
    if (on_real_device())
        return;
    run_pair(BY_TCP | FRAMED, on_another_fabric, on_another_fabric);
    use_two_devices();
    run_pair(BY_CM | FRAMED, off_the_route, off_the_route);
    run_pair(BY_LISTENER | FRAMED, at_the_second_address, at_the_second_address);
}
