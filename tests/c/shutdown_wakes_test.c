// A shutdown, from a thread or a signal handler, ends every current and later wait on its handle.
#include "serving.h"

#include <pthread.h>
#include <signal.h>

static rdk_conn *conn;
static rdk_listener *listener;
static rdk_poller *poller;
static bool by_signal;

static ssize_t receive(void) {
    return rdk_recv(conn, &(char){0}, 1, RDK_FOREVER);
}

// The peer does not read, so this soon blocks.
static ssize_t keep_sending(void) {
    static const char data[16 << 10];
    int result;
    while ((result = rdk_send(conn, data, sizeof data, RDK_FOREVER)) == 0)
        ;
    return result;
}

static ssize_t poll_completions(void) {
    return rdk_poll(conn, &(rdk_completion){0}, 1, RDK_FOREVER);
}

static ssize_t accept_caller(void) {
    return rdk_accept(listener, RDK_FOREVER, &(rdk_conn *){0});
}

static ssize_t await_event(void) {
    return rdk_poller_wait(poller, &(rdk_event){0}, 1, RDK_FOREVER);
}

typedef ssize_t waiter(void);
static waiter *waiters[] = {receive, keep_sending, poll_completions, accept_caller, await_event};

static void *wait_twice(void *argument) {
    waiter *wait = *(waiter **)argument;
    CHECK_EQ(wait(), RDK_ESHUTDOWN);
    CHECK_EQ(wait(), RDK_ESHUTDOWN);
    return NULL;
}

static void shut_all_down(int signal) {
    (void)signal;
    rdk_shutdown(conn);
    rdk_listener_shutdown(listener);
    rdk_poller_shutdown(poller);
}

static void server(side *self) {
    self->options.keepalive_ms = RDK_OFF;
    conn = join(self);
    listener = self->listener;
    poller = poller_of(NULL);
    pthread_t threads[COUNT(waiters)];
    for (size_t i = 0; i < COUNT(waiters); i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, wait_twice, &waiters[i]), 0);
    sleep_ms(200);

    if (by_signal) {
        // The handler runs on a thread that is inside a call on the same connection.
        signal(SIGUSR1, shut_all_down);
        CHECK_EQ(pthread_kill(threads[0], SIGUSR1), 0);
    } else {
        shut_all_down(0);
    }
    for (size_t i = 0; i < COUNT(waiters); i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    int closed = rdk_close(conn);
    CHECK(closed == 0 || closed == RDK_ESHUTDOWN);
    rdk_poller_close(poller);
    meet(self);
}

static void client(side *self) {
    conn = join(self);
    meet(self);
    (void)rdk_close(conn);
}

void test(void) {
    run_pair(BY_LISTENER | ANY_WIRE | FLOODS, server, client);
    by_signal = true;
    run_pair(BY_LISTENER | ANY_WIRE | FLOODS, server, client);
}
