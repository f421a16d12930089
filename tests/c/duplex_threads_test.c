// On one connection, one thread blocks in receive while another sends and a third does atomics.
#include "serving.h"

#include <pthread.h>

static rdk_conn *conn;
static rdk_remote counter;
static size_t largest;

static int rounds(void) {
    return on_real_device() ? 100 : 2000;
}

static size_t len_of(int i) {
    return i % 25 == 24 ? largest : (size_t)i;
}

static void *receive_all(void *unused) {
    for (int i = 0; i < rounds(); i++)
        RECV_PATTERN(conn, len_of(i), i);
    return unused;
}

static void *add_all(void *unused) {
    for (int i = 0; i < rounds(); i++) {
        uint64_t old;
        CHECK_OK(on_iwarp() ? rdk_read(conn, &old, sizeof old, &counter, 0, PATIENCE)
                            : rdk_fetch_add(conn, &counter, 0, 1, &old, PATIENCE));
        CHECK_EQ(old, on_iwarp() ? 0 : i);
    }
    return unused;
}

static void client(side *self) {
    largest = self->way & PLAIN ? 16 * KIB : 300 * KIB;
    conn = join(self);
    counter = hear_region(self);
    pthread_t receiver, adder;
    CHECK_EQ(pthread_create(&receiver, NULL, receive_all, NULL), 0);
    // The receiver gets time to fall asleep; only an echo of this thread's send can wake it.
    sleep_ms(A_WHILE);
    CHECK_EQ(pthread_create(&adder, NULL, add_all, NULL), 0);
    for (int i = 0; i < rounds(); i++)
        SEND_PATTERN(conn, len_of(i), i);
    CHECK_EQ(pthread_join(receiver, NULL), 0);
    CHECK_EQ(pthread_join(adder, NULL), 0);
    CHECK_OK(rdk_close(conn));
}

static void server(side *self) {
    conn = join(self);
    rdk_region *region = offer_region(self, rdk_conn_domain(conn), sizeof(uint64_t));
    rdk_poller *poller = poller_of(conn);
    echo_until_closed(poller, 1);
    rdk_poller_close(poller);
    rdk_region_close(region);
}

void test(void) {
    run_pair(BY_LISTENER | ANY_WIRE | FLOODS, server, client);
}
