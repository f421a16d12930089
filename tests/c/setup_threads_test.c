// Threads set up connections at once, with no lock of their own: the callers from the process's first call
// on, and the acceptors on one listener. Each caller is served once. What a call says it copies is freed at
// once.
#include "serving.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, CALLS_EACH = 6, LEN = 20 * KIB };

static side *own_side;
static atomic_int times_served[THREADS * CALLS_EACH];
static atomic_uint lines_logged;

static void count_line(rdk_log_level level, const char *message, void *count) {
    (void)level, (void)message;
    ++*(atomic_uint *)count;
}

static void *copy_of(const void *data, size_t len) {
    void *copy = malloc(len);
    CHECK(copy);
    return memcpy(copy, data, len);
}

static void destroy(void *data, size_t len) {
    explicit_bzero(data, len);
    free(data);
}

static int number_from(const rdk_conn *conn) {
    const void *data;
    int number;
    CHECK_EQ(rdk_conn_private_data(conn, &data), sizeof number);
    memcpy(&number, data, sizeof number);
    return number;
}

static rdk_conn *start_call(int number) {
    const char *server = address_of(own_side->host, own_side->port), *name = getenv("RDMAKIT_DEVICE");
    char *address = copy_of(server, strlen(server) + 1), *device = copy_of(name, strlen(name) + 1);
    int *private_data = copy_of(&number, sizeof number);
    rdk_options *options = copy_of(&own_side->options, sizeof *options);
    options->device = device;
    options->private_data = private_data;
    options->private_data_len = sizeof number;
    rdk_conn *conn;
    CHECK_OK(rdk_connect_start(address, options, &conn));
    destroy(address, strlen(address));
    destroy(device, strlen(device));
    destroy(private_data, sizeof number);
    destroy(options, sizeof *options);
    return conn;
}

static void *call(void *thread) {
    for (int number = (int)(intptr_t)thread; number < THREADS * CALLS_EACH; number += THREADS) {
        rdk_device_list *devices;
        CHECK_OK(rdk_set_log(RDK_LOG_DEBUG, count_line, &lines_logged));
        CHECK_OK(rdk_list_devices(NULL, &devices));
        rdk_conn *conn = start_call(number);
        rdk_device_list_close(devices);
        CHECK_OK(rdk_established(conn, PATIENCE));
        ping(conn, LEN, number);
        CHECK_OK(rdk_close(conn));
    }
    return NULL;
}

static int accept_by_request(rdk_conn **conn) {
    rdk_request *request;
    int code = rdk_next_request(own_side->listener, PATIENCE, &request);
    return code < 0 ? code : rdk_request_accept(request, NULL, 0, conn);
}

static void *serve(void *thread) {
    for (;;) {
        rdk_conn *conn;
        int code =
            (intptr_t)thread % 2 ? accept_by_request(&conn) : rdk_accept(own_side->listener, PATIENCE, &conn);
        if (code == RDK_ESHUTDOWN)
            return NULL;
        CHECK_OK(code);
        int number = number_from(conn);
        CHECK((size_t)number < COUNT(times_served));
        times_served[number]++;
        RECV_PATTERN(conn, LEN, number);
        SEND_PATTERN(conn, LEN, number);
        close_after_peer(conn);
    }
}

static void play(side *self) {
    pthread_t threads[THREADS];
    own_side = self;
    if (self->is_server)
        start_listening(self);
    else
        server_address(self);
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, self->is_server ? serve : call, (void *)i), 0);
    if (self->is_server) {
        meet(self);
        rdk_listener_shutdown(self->listener);
    }
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    if (self->is_server) {
        for (size_t number = 0; number < COUNT(times_served); number++)
            CHECK_EQ(times_served[number], 1);
    } else {
        CHECK(lines_logged > 0);
        meet(self);
    }
}

void test(void) {
    run_pair(BY_LISTENER | FRAMED, play, play);
}
