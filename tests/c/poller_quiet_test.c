// Traffic in one poller leaves the descriptor of another quiet: with own and with shared receive queues, and
// with more connections than can have a completion channel each.
#include "serving.h"

#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>

enum { ECHOES = 12, DESCRIPTORS = 128, MANY = 12 };

static int connections_each = 1;
static bool has_srqs;

// A poller, and the connections of its own listener.
typedef struct group {
    side self;
    rdk_poller *poller;
    struct pollfd descriptor;
    rdk_conn *conns[MANY];
} group;

static void *gather(void *argument) {
    group *own = argument;
    if (has_srqs)
        share_receives(&own->self, 0);
    own->poller = poller_of(NULL);
    for (int i = 0; i < connections_each; i++)
        CHECK_OK(rdk_poller_add(own->poller, own->conns[i] = join(&own->self), NULL));
    own->descriptor = (struct pollfd){.fd = CHECK_OK(rdk_poller_fd(own->poller)), .events = POLLIN};
    return NULL;
}

static void await_silence(group *own) {
    while (poll(&own->descriptor, 1, A_WHILE) == 1)
        CHECK_EQ(rdk_poller_wait(own->poller, &(rdk_event){0}, 1, 0), RDK_ETIMEDOUT);
}

static void server(side *self) {
    self->options.keepalive_ms = RDK_OFF;
    group idle = {.self = *self}, busy = {.self = *self};
    gather(&idle);
    // Past the budget of channels, only the queues that one thread makes share one.
    pthread_t thread;
    if (connections_each == 1)
        gather(&busy);
    else
        CHECK(pthread_create(&thread, NULL, gather, &busy) == 0 && pthread_join(thread, NULL) == 0);
    meet(self);
    await_silence(&idle);
    // Asking for the descriptor again is no news either.
    CHECK_EQ(rdk_poller_fd(idle.poller), idle.descriptor.fd);

    for (int i = 0; i < ECHOES; i++) {
        await_silence(&busy);
        meet(self);
        // Nobody has read the event yet, so every descriptor that it reaches is still readable.
        CHECK_EQ(poll(&busy.descriptor, 1, PATIENCE), 1);
        CHECK_EQ(poll(&idle.descriptor, 1, 0), 0);
        rdk_conn *conn = EXPECT_EVENT(busy.poller, RDK_EVENT_READABLE).conn;
        RECV_PATTERN(conn, 8, i);
        SEND_PATTERN(conn, 8, i);
    }

    // A shutdown, which may come from a signal handler, reaches its poller too.
    rdk_shutdown(idle.conns[0]);
    CHECK_EQ(poll(&idle.descriptor, 1, PATIENCE), 1);
    CHECK_EQ(rdk_poller_wait(idle.poller, &(rdk_event){0}, 1, 0), 1);
    meet(self);
    crash();
}

static void client(side *self) {
    self->options.keepalive_ms = RDK_OFF;
    rdk_conn *conns[MANY];
    for (int listener = 0; listener < 2; listener++) {
        self->port = 0;
        for (int i = 0; i < connections_each; i++)
            conns[i] = join(self);
    }
    meet(self);
    for (int i = 0; i < ECHOES; i++) {
        meet(self);
        ping(conns[i % connections_each], 8, i);
    }
    meet(self);
    crash();
}

void test(void) {
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, DESCRIPTORS}), 0);
    run_pair(BY_LISTENER | FRAMED, server, client);
    has_srqs = true;
    run_pair(BY_CM | FRAMED, server, client);
    has_srqs = false;
    connections_each = MANY;
    run_pair(BY_CM | FRAMED, server, client);
}
