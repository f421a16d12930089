// A bad address gets a code, and a sentence that shows the right form or names the cause.
#include "harness.h"

static void malformed(side *self) {
    static const struct {
        const char *address, *words;
    } cases[] = {
        {"", "host:port"}, {"localhost", "no port"}, {"localhost:", "65535"}, {"localhost:65536", "65535"},
        {":-1", "65535"},  {":http", "65535"},       {"::1", "brackets"},     {"[::1]", "no port"},
        {"a b:1", "host"}, {"\xff:1", "UTF-8"},      {NULL, "NULL"},
    };
    rdk_listener *listener = NULL;
    rdk_conn *conn = NULL;
    char record = 0;
    for (size_t i = 0; i < COUNT(cases); i++) {
        CHECK_FAILS(rdk_listen(cases[i].address, &self->options, &listener), RDK_EINVAL, cases[i].words);
        CHECK_FAILS(rdk_connect(cases[i].address, &self->options, &conn), RDK_EINVAL, cases[i].words);
        CHECK_FAILS(rdk_exchange(cases[i].address, RDK_CONNECT, &record, &record, 1, 0), RDK_EINVAL,
                    cases[i].words);
    }
    CHECK_FAILS(rdk_connect(address_of(self->host, 0), &self->options, &conn), RDK_EINVAL, "port 0");
    // An empty label is refused by the resolver itself, without a query.
    CHECK_FAILS(rdk_connect("no..such:1", &self->options, &conn), RDK_EUNREACHABLE, "no..such");
    CHECK(!listener && !conn);
}

static void port_in_use(side *self) {
    rdk_listener *first, *second;
    CHECK_OK(rdk_listen(address_of(self->host, 0), &self->options, &first));
    int port = rdk_listener_port(first);
    CHECK(port > 0 && port <= 65535);
    const char *address = address_of(self->host, port);
    CHECK_FAILS(rdk_listen(address, &self->options, &second), RDK_EADDRINUSE, strrchr(address, ':'));
    rdk_listener_close(first);
}

void test(void) {
    run_alone(BY_LISTENER | FRAMED, malformed);
    run_alone(BY_LISTENER | FRAMED, port_in_use);
}
