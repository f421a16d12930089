// Processes that have never met call each other at the same moment, as the ranks of a job do when it starts.
#include "serving.h"

#include <sys/mman.h>

enum { RANKS = 8 };

static int *ports;

static void rank(side *self) {
    rdk_poller *poller = poller_of(NULL);
    rdk_conn *conns[2 * (RANKS - 1)];
    size_t count = 0, connected = 0;
    CHECK_OK(rdk_listen(address_of(self->host, 0), &self->options, &self->listener));
    CHECK_OK(rdk_poller_add_listener(poller, self->listener, NULL));
    ports[self->index] = rdk_listener_port(self->listener);
    meet(self);

    // In each step, two ranks have each other.
    for (int step = 1; step < RANKS; step++, count++) {
        CHECK_OK(rdk_connect_start(address_of(self->host, ports[self->index ^ step]), &self->options,
                                   &conns[count]));
        CHECK_OK(rdk_poller_add(poller, conns[count], NULL));
    }
    while (count < COUNT(conns) || connected < RANKS - 1) {
        rdk_event event;
        CHECK_EQ(rdk_poller_wait(poller, &event, 1, PATIENCE), 1);
        if (event.listener) {
            count += rdk_accept(self->listener, 0, &conns[count]) == 0;
        } else {
            CHECK_OK(rdk_established(event.conn, 0));
            CHECK_EQ(event.events, RDK_EVENT_CONNECTED);
            connected++;
        }
    }
    meet(self);
    rdk_poller_close(poller);
    while (count > 0)
        rdk_close(conns[--count]);
}

static void starter(side *self) {
    meet(self);
    meet(self);
}

void test(void) {
    ports = mmap(NULL, RANKS * sizeof *ports, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(ports != MAP_FAILED);
    for (int round = 0; round < (on_real_device() || getenv("RDMAKIT_TEST_CHECKER") ? 1 : 20); round++)
        run_group(BY_CM | FRAMED, starter, rank, RANKS);
}
