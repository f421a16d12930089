// Private data of each allowed length reaches the other end, and is copied with the options.
#include "harness.h"

static size_t wanted;

static size_t limit(const side *self, bool of_server) {
    return (of_server ? 188 : 48) + (self->way & PLAIN ? 8 : 0);
}

static size_t length(const side *self, bool of_server) {
    return wanted < limit(self, of_server) ? wanted : limit(self, of_server);
}

static void swap(side *self) {
    uint8_t mine[256];
    fill_pattern(mine, sizeof mine, self->is_server);
    self->options.private_data = mine;
    self->options.private_data_len = length(self, self->is_server);
    if (self->is_server) {
        start_listening(self);
        memset(mine, 0, sizeof mine);
        memset(&self->options, 0xff, sizeof self->options);
    }
    rdk_conn *conn = join(self);

    const void *theirs;
    size_t len = CHECK_OK(rdk_conn_private_data(conn, &theirs)), sent = length(self, !self->is_server);
    CHECK(len == sent || (len > sent && self->way & PLAIN));
    CHECK_PATTERN(theirs, sent, !self->is_server);
    for (size_t i = sent; i < len; i++)
        CHECK_EQ(((const uint8_t *)theirs)[i], 0);
    part(self, conn);
}

static void too_long(side *self) {
    static const char data[256];
    rdk_conn *conn;
    self->options.private_data = data;
    self->options.private_data_len = limit(self, false) + 1;
    CHECK_FAILS(rdk_connect(address_of(self->host, free_port()), &self->options, &conn), RDK_EINVAL,
                self->way & PLAIN ? "a connect carries 56" : "a connect carries 48");
    self->options.private_data_len = limit(self, true) + 1;
    CHECK_FAILS(rdk_listen(":0", &self->options, &self->listener), RDK_EINVAL,
                self->way & PLAIN ? "an accept carries 196" : "an accept carries 188");
}

void test(void) {
    const size_t cases[] = {0, 5, SIZE_MAX};
    for (size_t i = 0; i < COUNT(cases); i++) {
        wanted = cases[i];
        run_pair(BY_LISTENER | ANY_WIRE, swap, swap);
    }
    run_alone(BY_LISTENER | ANY_WIRE, too_long);
}
