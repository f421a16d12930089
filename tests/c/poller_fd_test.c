// A poller's descriptor wakes the program's own epoll for every event, level- or edge-triggered, and
// falls silent when there is none. A lost wake-up ends as a wait that runs out of patience.
#include "serving.h"

#include <sys/epoll.h>

static uint32_t trigger;
static rdk_poller *poller;
static int epoll;

static int rounds(void) {
    return on_real_device() ? 300 : 3000;
}

// The event must come by way of the descriptor. Edge-triggered, the poller is drained before each sleep.
static rdk_event next_event(bool drained) {
    for (;; drained = true) {
        if (drained || trigger != EPOLLET)
            CHECK_EQ(epoll_wait(epoll, &(struct epoll_event){0}, 1, PATIENCE), 1);
        rdk_event event;
        ssize_t count = rdk_poller_wait(poller, &event, 1, 0);
        if (count == 1)
            return event;
        CHECK_EQ(count, RDK_ETIMEDOUT);
    }
}

static void await_silence(void) {
    int wakes = 0;
    do {
        CHECK_EQ(rdk_poller_wait(poller, &(rdk_event){0}, 1, 0), RDK_ETIMEDOUT);
        CHECK(++wakes < 100);
    } while (epoll_wait(epoll, &(struct epoll_event){0}, 1, A_WHILE) == 1);
}

static void server(side *self) {
    // No timer may cover for a lost wake-up.
    self->options.keepalive_ms = RDK_OFF;
    poller = poller_of(NULL);
    epoll = epoll_create1(0);
    struct epoll_event readable = {.events = EPOLLIN | trigger};
    CHECK_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, CHECK_OK(rdk_poller_fd(poller)), &readable), 0);
    CHECK_OK(rdk_poller_add_listener(poller, start_listening(self), NULL));

    rdk_conn *conn;
    for (bool first = true; rdk_accept(next_event(first).listener, 0, &conn) != 0; first = false)
        ;

    // A message from before the connection was added.
    await_silence();
    CHECK_EQ(rdk_peek(conn, PATIENCE), 1);
    CHECK_OK(rdk_poller_add(poller, conn, NULL));
    CHECK_EQ(next_event(true).events, RDK_EVENT_READABLE);
    RECV_PATTERN(conn, 1, 0);

    // A message that a call on the connection took off the device.
    await_silence();
    meet(self);
    CHECK_EQ(rdk_peek(conn, PATIENCE), 2);
    CHECK_EQ(next_event(true).events, RDK_EVENT_READABLE);

    // The same message, when it is watched for again.
    CHECK_OK(rdk_poller_watch(poller, conn, 0));
    await_silence();
    CHECK_OK(rdk_poller_watch(poller, conn, RDK_EVENT_READABLE | RDK_EVENT_COMPLETION));
    CHECK_EQ(next_event(true).events, RDK_EVENT_READABLE);
    RECV_PATTERN(conn, 2, 0);

    // Work that was posted while the poller slept.
    await_silence();
    CHECK_EQ(rdk_post(conn, &(rdk_op){.kind = RDK_OP_SEND, .tag = 5}, 1), 1);
    CHECK_EQ(next_event(true).events, RDK_EVENT_COMPLETION);
    EXPECT_COMPLETION(conn, 5);
    meet(self);

    for (int i = 0; i < rounds(); i++) {
        CHECK_EQ(next_event(false).events, RDK_EVENT_READABLE);
        RECV_PATTERN(conn, 8, i);
        SEND_PATTERN(conn, 8, i);
    }
    CHECK_EQ(next_event(false).events, RDK_EVENT_CLOSED);
    close_after_peer(conn);
    await_silence();
    rdk_poller_close(poller);
}

static void client(side *self) {
    self->options.keepalive_ms = RDK_OFF;
    rdk_conn *conn = join(self);
    SEND_PATTERN(conn, 1, 0);
    meet(self);
    SEND_PATTERN(conn, 2, 0);
    RECV_PATTERN(conn, 0, 0);
    meet(self);
    for (int i = 0; i < rounds(); i++) {
        // Pauses of all lengths make messages land at each step of the server's way to sleep.
        for (volatile int spin = i * 37 % 20000; spin > 0; spin--)
            ;
        ping(conn, 8, i);
    }
    CHECK_OK(rdk_close(conn));
}

void test(void) {
    run_pair(BY_LISTENER | ANY_WIRE, server, client);
    trigger = EPOLLET;
    run_pair(BY_LISTENER | ANY_WIRE, server, client);
}
