// Loopback addresses work, even on RoCE, where rdma_cm has no route for them. A listener on one serves no
// other host, though rdma_cm takes it for a wildcard.
#include "other_host.h"

static const char *bound_to, *called;

static void greet(side *self) {
    self->host = self->is_server ? bound_to : called;
    join_and_part(self);
}

static void two_hosts(side *self) {
    setenv("RDMAKIT_SOFT_DEVICES", "2", true);
    serve_only_this_host(self, "127.0.82.2", "127.0.82.1");
}

void test(void) {
    need_verbs();
    const char *cases[][2] = {{"", "localhost"}, {"127.0.0.1", "127.0.0.1"}, {"localhost", ""}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        bound_to = cases[i][0], called = cases[i][1];
        run_pair(BY_LISTENER | ANY_WIRE, greet, greet);
    }
    // iWARP listens by the rules of TCP.
    if (!on_real_device() && !on_iwarp())
        run_pair(BY_CM | PLAIN, two_hosts, two_hosts);
}
