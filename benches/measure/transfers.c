// Reads, writes and atomics, against a target whose only call, once a second, looks for a vanished client.
#include "measure.h"

#include <stdlib.h>
#include <unistd.h>

enum { MAX_POLLED = 64, NAP_US = 20000, NAPS_PER_CALL = 50 };

// The target's region has the payload, then a page with the flag that ends the run.
static size_t flag_offset(const struct run *run) {
    return (run->size + STAMP + PAGE - 1) / PAGE * PAGE;
}

// A connection, and the memory that its transfers use.
struct end {
    rdk_conn *conn;
    rdk_region *region;
    void *heap;
};

static char *open_buffer(struct end *end, enum memory memory, size_t size, unsigned rights) {
    rdk_domain *domain = rdk_conn_domain(end->conn);
    if (memory == MEMORY_ALLOCATED) {
        must(rdk_region_alloc(domain, size, rights, &end->region));
        return rdk_region_data(end->region);
    }
    end->heap = memset(new_buffer(size), 0, size);
    if (memory == MEMORY_REGISTERED)
        must(rdk_region_register(domain, end->heap, size, rights, &end->region));
    return end->heap;
}

static void close_end(struct end *end) {
    rdk_close(end->conn);
    rdk_region_close(end->region);
    free(end->heap);
}

// Whether the client has closed. It sends the target nothing.
static bool has_left(rdk_conn *conn, int timeout_ms) {
    ssize_t result = rdk_peek(conn, timeout_ms);
    if (result >= 0)
        fail("the target got a message");
    return result != RDK_ETIMEDOUT && ended(result);
}

static void be_target(const struct run *run, unsigned rights) {
    RELEASED_BY(close_end) struct end end = {.conn = accept_client(run)};
    enum memory memory = run->memory == MEMORY_ALLOCATED ? MEMORY_ALLOCATED : MEMORY_REGISTERED;
    char *bytes = open_buffer(&end, memory, flag_offset(run) + PAGE, rights);
    fill_pattern(bytes, run->size);
    stamp(bytes, run->size, 0);
    rdk_remote remote = rdk_region_remote(end.region);
    must(rdk_send(end.conn, &remote, sizeof remote, RDK_FOREVER));

    for (unsigned naps = 1; !*(volatile char *)(bytes + flag_offset(run)); naps++) {
        usleep(NAP_US);
        if (naps % NAPS_PER_CALL == 0 && has_left(end.conn, 0))
            return;
    }
    has_left(end.conn, RDK_FOREVER);
}

static void target_server(const struct run *run) {
    be_target(run, RDK_REMOTE_READ | RDK_REMOTE_WRITE);
}

// Apart, because some devices have no atomics.
static void atomic_target_server(const struct run *run) {
    be_target(run, RDK_REMOTE_READ | RDK_REMOTE_WRITE | RDK_REMOTE_ATOMIC);
}

struct initiator {
    rdk_conn *conn;
    rdk_remote remote;
    char *bytes;
    size_t size;
    uint64_t at_target; // The stamp that the target's payload has by now.
    int depth, in_flight;
    rdk_op posted;
};

static void check_read(const struct initiator *self) {
    if (!has_stamp(self->bytes, self->size, self->at_target))
        fail("a read of %zu bytes gave the wrong ones", self->size);
}

static void read_steps(void *state, uint64_t count) {
    struct initiator *self = state;
    while (count--) {
        stamp(self->bytes, self->size, ~self->at_target);
        must(rdk_read(self->conn, self->bytes, self->size, &self->remote, 0, RDK_FOREVER));
        check_read(self);
    }
}

static void write_steps(void *state, uint64_t count) {
    struct initiator *self = state;
    while (count--) {
        stamp(self->bytes, self->size, ++self->at_target);
        must(rdk_write(self->conn, self->bytes, self->size, &self->remote, 0, RDK_FOREVER));
    }
}

static void check_increment(struct initiator *self, uint64_t old) {
    if (old != self->at_target++)
        fail("an atomic gave the wrong old number");
}

static void fetch_add_steps(void *state, uint64_t count) {
    struct initiator *self = state;
    for (uint64_t old; count--; check_increment(self, old))
        must(rdk_fetch_add(self->conn, &self->remote, 0, 1, &old, RDK_FOREVER));
}

static void compare_swap_steps(void *state, uint64_t count) {
    struct initiator *self = state;
    for (uint64_t old; count--; check_increment(self, old))
        must(rdk_compare_swap(self->conn, &self->remote, 0, self->at_target, self->at_target + 1, &old,
                              RDK_FOREVER));
}

static void reap(struct initiator *self) {
    rdk_completion completions[MAX_POLLED];
    ssize_t count = must(rdk_poll(self->conn, completions, MAX_POLLED, RDK_FOREVER));
    for (ssize_t i = 0; i < count; i++)
        must(completions[i].status);
    self->in_flight -= count;
}

// Operations in flight share the buffer, so it is stamped only when there are none.
static void posted_steps(void *state, uint64_t count) {
    struct initiator *self = state;
    if (self->in_flight == 0)
        stamp(self->bytes, self->size,
              self->posted.kind == RDK_OP_WRITE ? ++self->at_target : ~self->at_target);
    while (count--) {
        if (self->in_flight == self->depth)
            reap(self);
        self->in_flight += must(rdk_post(self->conn, &self->posted, 1));
    }
}

static void reap_all(void *state) {
    struct initiator *self = state;
    while (self->in_flight > 0)
        reap(self);
    check_read(self);
}

static struct timing drive(const struct run *run, rdk_op_kind kind, void (*steps)(void *, uint64_t)) {
    RELEASED_BY(close_end) struct end end = {.conn = connect_to_server(run)};
    struct initiator self = {.conn = end.conn, .size = run->size, .depth = run->depth};
    self.bytes = open_buffer(&end, run->memory, run->size + STAMP, 0);
    fill_pattern(self.bytes, run->size);
    must(rdk_recv(self.conn, &self.remote, sizeof self.remote, RDK_FOREVER));
    self.posted = (rdk_op){
        .kind = kind, .data = self.bytes, .buffer = self.bytes, .len = run->size, .remote = &self.remote};

    struct timing timing = measure(run, run->depth ? (struct workload){&self, posted_steps, reap_all, 1}
                                                   : (struct workload){&self, steps, NULL, 1});

    memset(self.bytes, 0, run->size);
    read_steps(&self, 1);
    check_pattern(self.bytes, run->size);
    must(rdk_write(self.conn, "\1", 1, &self.remote, flag_offset(run), RDK_FOREVER));
    return timing;
}

static struct timing drive_atomic(const struct run *run, rdk_op_kind kind, void (*steps)(void *, uint64_t)) {
    if (run->size != sizeof(uint64_t) || run->depth)
        fail("atomics take neither --size nor --depth");
    return drive(run, kind, steps);
}

static struct timing read_client(const struct run *run) {
    return drive(run, RDK_OP_READ, read_steps);
}

static struct timing write_client(const struct run *run) {
    return drive(run, RDK_OP_WRITE, write_steps);
}

static struct timing fetch_add_client(const struct run *run) {
    return drive_atomic(run, RDK_OP_FETCH_ADD, fetch_add_steps);
}

static struct timing compare_swap_client(const struct run *run) {
    return drive_atomic(run, RDK_OP_COMPARE_SWAP, compare_swap_steps);
}

const struct bench_case transfer_cases[] = {
    {"read", "rdk_read, or with --depth rdk_post and rdk_poll", read_client, target_server, false},
    {"write", "rdk_write, or with --depth rdk_post and rdk_poll", write_client, target_server, false},
    {"fetch-add", "rdk_fetch_add", fetch_add_client, atomic_target_server, false},
    {"compare-swap", "rdk_compare_swap", compare_swap_client, atomic_target_server, false},
    {0},
};
