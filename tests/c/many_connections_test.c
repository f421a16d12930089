// One thread serves more connections on an SRQ than it may have descriptors.
#include "serving.h"

#include <sys/resource.h>

enum { CLIENTS = 2 };

// An emulated CPU connects slowly, so there both numbers are smaller.
static int descriptors(void) {
    return on_real_device() ? 64 : 1024;
}

static int connections_each(void) {
    return descriptors() / CLIENTS + 10;
}

// iWARP never retries, so there each connection needs buffers of its own.
static int srq_depth(void) {
    return on_iwarp() ? 6000 : 256;
}

static void share(side *self) {
    share_receives(self, srq_depth());
    self->options.recv_depth = on_iwarp() ? 2 : 0;
}

static void server(side *self) {
    share(self);
    rdk_poller *poller = poller_of(NULL);
    CHECK_OK(rdk_poller_add_listener(poller, start_listening(self), NULL));
    // Each client ends one connection when all of its others are open.
    echo_until_closed(poller, CLIENTS);
    meet(self);
    echo_until_closed(poller, CLIENTS * connections_each());
    CHECK_EQ(rdk_srq_available(self->options.srq), srq_depth());
    rdk_poller_close(poller);
}

static void client(side *self) {
    share(self);
    int count = connections_each();
    rdk_conn *conns[count];
    for (int i = 0; i < count; i++)
        conns[i] = join(self);
    CHECK_OK(rdk_close(join(self)));
    meet(self);

    for (int i = 0; i < count; i++)
        SEND_PATTERN(conns[i], 1000 + i, self->index * count + i);
    for (int i = 0; i < count; i++) {
        RECV_PATTERN(conns[i], 1000 + i, self->index * count + i);
        CHECK_OK(rdk_close(conns[i]));
    }
}

void test(void) {
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors(), descriptors()}), 0);
    run_group(BY_CM | ANY_WIRE, server, client, CLIENTS);
}
