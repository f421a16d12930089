// A listener is reached by IPv4, by IPv6 and by name, whether it is bound to that or to everything.
#include "harness.h"

static const char *bound_to, *called;

static void greet(side *self) {
    self->host = self->is_server ? bound_to : called;
    rdk_conn *conn = join(self);
    SEND_PATTERN(conn, 100, self->is_server);
    RECV_PATTERN(conn, 100, !self->is_server);
    part(self, conn);
}

void test(void) {
    const char *hosts[] = {test_host(), test_host6(), test_host_name()};
    for (size_t i = 0; i < COUNT(hosts); i++) {
        called = bound_to = hosts[i];
        if (!called)
            continue;
        printf("%s\n", called);
        run_pair(BY_LISTENER | ANY_WIRE, greet, greet);
        bound_to = "";
        run_pair(BY_LISTENER | FRAMED, greet, greet);
    }
    if (!hosts[1] || !hosts[2])
        skip("the device has no IPv6 address or no name; the rest passed");
}
