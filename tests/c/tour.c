#include "tour.h"

#include "serving.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>

static void allow_cancel(bool allowed) {
    int before;
    pthread_setcancelstate(allowed ? PTHREAD_CANCEL_ENABLE : PTHREAD_CANCEL_DISABLE, &before);
    // A call must leave the state as it found it.
    CHECK(allowed || before == PTHREAD_CANCEL_ENABLE);
}

static ssize_t after_call(ssize_t result) {
    allow_cancel(false);
    return result;
}

#define TRY(call) (allow_cancel(true), after_call(call))
#define CALL(call) check_ok(HERE(#call), TRY(call))
#define CALL_VOID(call) (allow_cancel(true), call, allow_cancel(false))

// Writes as most handlers do, which is a cancellation point, and takes as much stack as fprintf may.
static void log_to_nowhere(rdk_log_level level, const char *message, void *file) {
    (void)level;
    char line[12 * KIB];
    CHECK(write(*(int *)file, line, strlen(strncat(strcpy(line, "log: "), message, KIB))) > 0);
}

static rdk_event next_event(rdk_poller *poller) {
    struct pollfd readable = {.fd = CALL(rdk_poller_fd(poller)), .events = POLLIN};
    rdk_event event;
    while (TRY(rdk_poller_wait(poller, &event, 1, 0)) != 1)
        CHECK_EQ(poll(&readable, 1, PATIENCE), 1);
    return event;
}

static rdk_conn *connect_by_hand(side *self) {
    rdk_qp *qp;
    rdk_conn *conn;
    rdk_endpoint own, peer;
    CALL(rdk_qp_create(&self->options, &qp));
    CALL(rdk_qp_address(qp, &own));
    if (self->is_server)
        self->port = free_port(), tell(self, &self->port, sizeof self->port);
    const char *address = server_address(self);
    CALL(
        rdk_exchange(address, self->is_server ? RDK_LISTEN : RDK_CONNECT, &own, &peer, sizeof own, PATIENCE));
    CALL(rdk_qp_transition(qp, RDK_QP_INIT, NULL));
    CALL(rdk_qp_transition(qp, RDK_QP_RTR, &peer));
    CALL(rdk_qp_state(qp));
    CALL(rdk_qp_connect(qp, &peer, &conn));
    return conn;
}

// The handshakes advance in the poller. The first caller is rejected.
static rdk_conn *accept_second_caller(side *self, rdk_poller *poller) {
    rdk_request *request;
    rdk_conn *conn;
    CALL(rdk_listen(address_of(self->host, 0), &self->options, &self->listener));
    tell(self, &(int){CALL(rdk_listener_port(self->listener))}, sizeof(int));
    CALL(rdk_poller_add_listener(poller, self->listener, NULL));
    next_event(poller);
    CALL(rdk_next_request(self->listener, PATIENCE, &request));
    CALL_VOID(rdk_request_reject(request, "not yet"));
    while (next_event(poller), TRY(rdk_accept(self->listener, 0, &conn)) != 0)
        ;
    CALL_VOID(rdk_listener_close(self->listener));
    self->listener = NULL;
    return conn;
}

// The second handshake advances in the poller, or else in the first send.
static rdk_conn *call_twice(side *self, rdk_poller *poller) {
    rdk_conn *conn;
    const char *address = server_address(self);
    CHECK_FAILS(TRY(rdk_connect(address, &self->options, &conn)), RDK_EREFUSED, "not yet");
    CALL(rdk_connect_start(address, &self->options, &conn));
    if (self->way & BY_TCP) {
        CALL(rdk_poller_add(poller, conn, NULL));
        CHECK(next_event(poller).events & RDK_EVENT_CONNECTED);
        CALL(rdk_established(conn, PATIENCE));
    }
    return conn;
}

// The client speaks first, and the server answers each message.
static void swap_messages(side *self, rdk_conn *conn, char *buffer, size_t len) {
    for (int turn = 0; turn < 2; turn++) {
        if (turn == self->is_server) {
            fill_pattern(buffer, len, turn);
            CALL(rdk_send(conn, buffer, len, PATIENCE));
        } else {
            CHECK_EQ(CALL(rdk_recv(conn, buffer, len, PATIENCE)), len);
            CHECK_PATTERN(buffer, len, turn);
        }
    }
}

static void use_messages(side *self, rdk_conn *conn, char *buffer) {
    for (size_t len = 1; len <= MIB; len *= 32)
        swap_messages(self, conn, buffer, len);
    void *space;
    struct iovec message = {buffer, 8};
    CALL(rdk_send_batch(conn, &message, 1, PATIENCE));
    CALL(rdk_reserve(conn, 0, &space, PATIENCE));
    CALL(rdk_commit(conn, 0, PATIENCE));
    CALL(rdk_flush(conn, PATIENCE));
    for (int i = 0; i < 2; i++) {
        CALL(rdk_borrow(conn, &message, 1, PATIENCE));
        CALL(rdk_release(conn));
    }
    CHECK_EQ(TRY(rdk_peek(conn, A_WHILE)), RDK_ETIMEDOUT);
}

static void use_transfers(side *self, rdk_conn *conn, rdk_region *region, char *buffer) {
    rdk_remote remote = rdk_region_remote(region);
    tell(self, &remote, sizeof remote);
    hear(self, &remote, sizeof remote);
    for (size_t len = 8; len <= MIB; len *= 50) {
        CALL(rdk_write(conn, buffer, len, &remote, 0, PATIENCE));
        CALL(rdk_read(conn, buffer, len, &remote, 0, PATIENCE));
    }
    if (all_rights() & RDK_REMOTE_ATOMIC)
        CALL(rdk_fetch_add(conn, &remote, 0, 1, NULL, PATIENCE));
    CALL(rdk_post(conn, &(rdk_op){.kind = RDK_OP_READ, .buffer = buffer, .len = MIB, .remote = &remote}, 1));
    CALL(rdk_poll(conn, &(rdk_completion){0}, 1, PATIENCE));
    meet(self);
}

void take_tour(side *self) {
    static int nowhere;
    static rdk_info info;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    nowhere = open("/dev/null", O_WRONLY);
    CALL(rdk_set_log(RDK_LOG_TRACE, log_to_nowhere, &nowhere));
    rdk_device_list *devices;
    CALL(rdk_list_devices(NULL, &devices));
    CALL_VOID(rdk_device_list_close(devices));

    rdk_poller *poller;
    rdk_domain *domain;
    CALL(rdk_poller_create(NULL, &poller));
    CALL(rdk_domain_open(test_host_name() ? test_host_name() : self->host, NULL, &domain));
    if (self->is_server)
        CALL(rdk_srq_create(domain, NULL, &self->options.srq));
    rdk_conn *conn = self->way & BY_HAND ? connect_by_hand(self)
                     : self->is_server   ? accept_second_caller(self, poller)
                                         : call_twice(self, poller);
    rdk_region *regions[2];
    char *buffer = new_pattern(2 * MIB, 0);
    use_messages(self, conn, buffer);
    CALL(rdk_conn_info(conn, &info));
    CALL(rdk_region_alloc(rdk_conn_domain(conn), MIB, all_rights(), &regions[0]));
    CALL(rdk_region_register(rdk_conn_domain(conn), buffer + MIB, MIB, all_rights(), &regions[1]));
    for (size_t i = 0; i < COUNT(regions); i++) {
        use_transfers(self, conn, regions[i], buffer);
        CALL_VOID(rdk_region_close(regions[i]));
    }

    if (self->is_server) {
        CALL(rdk_poller_add(poller, conn, NULL));
        CALL(rdk_close_start(conn));
        while (next_event(poller).events != RDK_EVENT_CLOSED)
            ;
    } else {
        CHECK_EQ(TRY(rdk_peek(conn, PATIENCE)), RDK_ECLOSED);
        CALL_VOID(rdk_shutdown_recv(conn));
        CALL_VOID(rdk_shutdown(conn));
    }
    TRY(rdk_close(conn));
    CALL_VOID(rdk_poller_close(poller));
    CALL_VOID(rdk_srq_close(self->options.srq));
    CALL_VOID(rdk_domain_close(domain));
    free(buffer);
}
