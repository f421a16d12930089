/* What rdma_cm reports between two processes. The parent listens. */
#include "pair.h"

#include <dirent.h>
#include <rdma/rdma_cma.h>

static struct rdma_event_channel *events;
static struct rdma_cm_id *listener;
static struct sockaddr_in server = {.sin_family = AF_INET};
static struct rdma_cm_event last;
static char private_data[256];

static struct rdma_cm_id *expect_event(enum rdma_cm_event_type type, int status) {
    struct rdma_cm_event *event;
    assert(!rdma_get_cm_event(events, &event) && event->event == type && event->status == status);
    last = *event;
    if (last.param.conn.private_data)
        memcpy(private_data, last.param.conn.private_data, last.param.conn.private_data_len);
    assert(!rdma_ack_cm_event(event));
    return last.id;
}

/* Listens on any IPv6 address, which the IPv4 client must reach too. */
static void start(void) {
    events = rdma_create_event_channel();
    assert(!rdma_create_id(events, &listener, NULL, RDMA_PS_TCP));
    assert(!rdma_bind_addr(listener, (void *)&(struct sockaddr_in6){.sin6_family = AF_INET6}));
    assert(!rdma_listen(listener, 1));
    server.sin_port = rdma_get_src_port(listener);
    server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    fork_peer();
    if (!child)
        events = rdma_create_event_channel();
}

static struct rdma_cm_id *dial(void) {
    struct rdma_cm_id *id;
    assert(!rdma_create_id(events, &id, NULL, RDMA_PS_TCP) &&
           !rdma_resolve_addr(id, NULL, (void *)&server, 1));
    assert(!rdma_resolve_route(expect_event(RDMA_CM_EVENT_ADDR_RESOLVED, 0), 1));
    expect_event(RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
    assert(rdma_connect(id, &(struct rdma_conn_param){.private_data = private_data, .private_data_len = 57}));
    assert(!rdma_connect(id, &(struct rdma_conn_param){.private_data = "hi", .private_data_len = 2}));
    return id;
}

static struct rdma_cm_id *establish(void) {
    if (!child) {
        dial();
        assert(!rdma_establish(expect_event(RDMA_CM_EVENT_CONNECT_RESPONSE, 0)));
        return last.id;
    }
    expect_event(RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    assert(last.listen_id == listener && last.param.conn.private_data_len == 56 &&
           !strcmp(private_data, "hi"));
    assert(!rdma_accept(last.id, &(struct rdma_conn_param){0}));
    return expect_event(RDMA_CM_EVENT_ESTABLISHED, 0);
}

static void rejections(void) {
    start();
    if (child) {
        assert(!rdma_reject(expect_event(RDMA_CM_EVENT_CONNECT_REQUEST, 0), "no", 2));
        assert(!rdma_destroy_id(expect_event(RDMA_CM_EVENT_CONNECT_REQUEST, 0)) &&
               !rdma_destroy_id(listener));
        barrier();
        return;
    }
    dial();
    expect_event(RDMA_CM_EVENT_REJECTED, 28);
    assert(last.param.conn.private_data_len == 148 && !strcmp(private_data, "no"));
    dial();
    expect_event(RDMA_CM_EVENT_REJECTED, 28);
    barrier();
    dial();
    expect_event(RDMA_CM_EVENT_REJECTED, 8);
}

static void death_disconnects(void) {
    start();
    struct rdma_cm_id *id = establish();
    if (!child)
        _exit(0);
    assert(expect_event(RDMA_CM_EVENT_DISCONNECTED, 0) == id);
}

static void port_is_exclusive(void) {
    start();
    struct rdma_cm_id *id;
    assert(!rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
    assert(rdma_bind_addr(id, (void *)&server) && errno == EADDRINUSE);
    barrier();
    assert(!child || (!rdma_destroy_id(listener) && !rdma_bind_addr(id, (void *)&server)));
}

static int open_descriptors(void) {
    int count = 0;
    DIR *directory = opendir("/proc/self/fd");
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static void connections_cost_no_descriptor(void) {
    start();
    int before = open_descriptors();
    for (int i = 0; i < 2000; i++)
        establish();
    assert(open_descriptors() < before + 10);
    barrier();
}

/* The request is made before anything listens. A thread that is held up for long may miss it, and tries
 * again. */
static void late_listener(void) {
    events = rdma_create_event_channel();
    server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    struct rdma_cm_event *event;
    for (int tries = 0;; tries++) {
        assert(tries < 20 && !rdma_create_id(events, &listener, NULL, RDMA_PS_TCP));
        server.sin_port = 0;
        assert(!rdma_bind_addr(listener, (void *)&server));
        server.sin_port = rdma_get_src_port(listener);
        dial();
        assert(!rdma_listen(listener, 1) && !rdma_get_cm_event(events, &event));
        if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
            return;
    }
}

int main(int argc, char **argv) {
    const struct test_case cases[] = {CASE(rejections), CASE(death_disconnects), CASE(port_is_exclusive),
                                      CASE(connections_cost_no_descriptor), CASE(late_listener)};
    return run_case(cases, argc, argv);
}
