// A server that stops receiving, joins its threads and closes loses no reply: neither one that is posted and
// waits for a slow client, nor one that a thread has yet to send.
#include "serving.h"

#include <pthread.h>
#include <signal.h>

// More than the window, and more than the 25 ms that a close has after a full shutdown.
enum { REPLY = 4 << 20, SLOW_MS = 200 };

static rdk_conn *conn;

static void *receive(void *unused) {
    CHECK_FAILS(rdk_recv(conn, NULL, 0, RDK_FOREVER), RDK_ESHUTDOWN, "receiving");
    return unused;
}

static void *borrow(void *unused) {
    CHECK_FAILS(rdk_borrow(conn, &(struct iovec){0}, 1, RDK_FOREVER), RDK_ESHUTDOWN, "receiving");
    return unused;
}

static void *await_notices(void *unused) {
    CHECK_FAILS(rdk_poll(conn, &(rdk_completion){0}, 1, RDK_FOREVER), RDK_ESHUTDOWN, "receiving");
    return unused;
}

static void stop(int signal) {
    (void)signal;
    rdk_shutdown_recv(conn);
}

static void server(side *self) {
    self->options.keepalive_ms = RDK_OFF;
    conn = join(self);
    void *(*waiters[])(void *) = {receive, borrow, await_notices};
    pthread_t threads[COUNT(waiters)];
    for (size_t i = 0; i < COUNT(waiters); i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, waiters[i], NULL), 0);
    sleep_ms(A_WHILE);
    signal(SIGUSR1, stop);
    CHECK_EQ(pthread_kill(threads[0], SIGUSR1), 0);
    for (size_t i = 0; i < COUNT(waiters); i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);

    // A client that goes on asking does not keep the server from stopping.
    meet(self);
    meet(self);
    CHECK_EQ(rdk_peek(conn, PATIENCE), RDK_ESHUTDOWN);

    void *reply = new_pattern(REPLY, 2);
    SEND_PATTERN(conn, 100, 1);
    CHECK_EQ(rdk_post(conn, &(rdk_op){.kind = RDK_OP_SEND, .data = reply, .len = 100}, 1), 1);
    EXPECT_COMPLETION(conn, 0);
    CHECK_EQ(rdk_post(conn, &(rdk_op){.kind = RDK_OP_SEND, .data = reply, .len = REPLY}, 1), 1);
    meet(self);
    CHECK_OK(rdk_close(conn));
    free(reply);
}

static void client(side *self) {
    conn = join(self);
    meet(self);
    SEND_PATTERN(conn, 8, 0);
    CHECK_OK(rdk_flush(conn, PATIENCE));
    meet(self);
    meet(self);
    sleep_ms(SLOW_MS);
    RECV_PATTERN(conn, 100, 1);
    RECV_PATTERN(conn, 100, 2);
    RECV_PATTERN(conn, REPLY, 2);
    close_after_peer(conn);
}

static void hasty_server(side *self) {
    conn = join(self);
    void *reply = new_pattern(REPLY, 2);
    CHECK_EQ(rdk_post(conn, &(rdk_op){.kind = RDK_OP_SEND, .data = reply, .len = REPLY}, 1), 1);
    rdk_shutdown(conn);
    CHECK_EQ(rdk_close(conn), RDK_ESHUTDOWN);
    meet(self);
    free(reply);
}

// A full shutdown does cut the reply off, which is no crash.
static void jilted_client(side *self) {
    self->options.keepalive_ms = RDK_OFF;
    conn = join(self);
    meet(self);
    CHECK_EQ(rdk_peek(conn, PATIENCE), RDK_ELOST);
    CHECK(!strstr(rdk_last_error(), "crash"));
    rdk_close(conn);
}

void test(void) {
    run_pair(BY_LISTENER | FRAMED, hasty_server, jilted_client);
    run_pair(BY_LISTENER | FRAMED, server, client);
}
