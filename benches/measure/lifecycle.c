// Making and ending connections and regions.
#include "measure.h"

#include <stdlib.h>

struct dialer {
    address_text address;
    const rdk_options *options;
};

static rdk_conn *dial(const struct dialer *dialer) {
    rdk_conn *conn;
    must(rdk_connect(dialer->address.text, dialer->options, &conn));
    return conn;
}

static void connect_steps(void *state, uint64_t count) {
    while (count--)
        must(rdk_close(dial(state)));
}

// A connection that carries a message is the last.
static struct timing connect_client(const struct run *run) {
    struct dialer dialer = {server_address(run), &run->options};
    struct timing timing = measure(run, (struct workload){&dialer, connect_steps, NULL, 1});
    rdk_conn *last = dial(&dialer);
    must(rdk_send(last, "", 0, RDK_FOREVER));
    rdk_close(last);
    return timing;
}

static void connect_server(const struct run *run) {
    rdk_listener *listener = listen_for_client(run);
    for (bool more = true; more;) {
        rdk_conn *conn;
        must(rdk_accept(listener, RDK_FOREVER, &conn));
        more = ended(rdk_peek(conn, RDK_FOREVER));
        rdk_close(conn);
    }
    rdk_listener_close(listener);
}

enum { RIGHTS = RDK_REMOTE_READ | RDK_REMOTE_WRITE };

struct registrar {
    rdk_domain *domain;
    void *heap;
    size_t size;
};

static void register_steps(void *state, uint64_t count) {
    struct registrar *self = state;
    for (rdk_region *region; count--; rdk_region_close(region))
        must(rdk_region_register(self->domain, self->heap, self->size, RIGHTS, &region));
}

static void allocate_steps(void *state, uint64_t count) {
    struct registrar *self = state;
    for (rdk_region *region; count--; rdk_region_close(region))
        must(rdk_region_alloc(self->domain, self->size, RIGHTS, &region));
}

static struct timing drive_regions(const struct run *run, void (*steps)(void *, uint64_t)) {
    struct registrar self = {.heap = new_payload(run->size), .size = run->size};
    must(rdk_domain_open(NULL, &run->options, &self.domain));
    struct timing timing = measure(run, (struct workload){&self, steps, NULL, 1});
    rdk_domain_close(self.domain);
    free(self.heap);
    return timing;
}

static struct timing register_client(const struct run *run) {
    return drive_regions(run, register_steps);
}

static struct timing allocate_client(const struct run *run) {
    return drive_regions(run, allocate_steps);
}

const struct bench_case lifecycle_cases[] = {
    {"connect", "rdk_connect and rdk_close", connect_client, connect_server, false},
    {"register", "rdk_region_register and rdk_region_close", register_client, NULL, true},
    {"allocate", "rdk_region_alloc and rdk_region_close", allocate_client, NULL, true},
    {0},
};
