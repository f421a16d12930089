// Reads, writes and atomics, against a target that makes no call.
#include "measure.h"

#include <stdlib.h>
#include <unistd.h>

enum { ALL_RIGHTS = RDK_REMOTE_READ | RDK_REMOTE_WRITE | RDK_REMOTE_ATOMIC, MAX_POLLED = 64 };

// The target's region has the payload, then a page with the flag that ends the run.
static size_t flag_offset(const struct run *run) {
    return (run->size + STAMP + PAGE - 1) / PAGE * PAGE;
}

struct buffer {
    rdk_region *region;
    void *heap;
    char *bytes;
};

static struct buffer open_buffer(rdk_conn *conn, enum memory memory, size_t size, unsigned rights) {
    struct buffer buffer = {0};
    if (memory == MEMORY_ALLOCATED) {
        must(rdk_region_alloc(rdk_conn_domain(conn), size, rights, &buffer.region));
        buffer.bytes = rdk_region_data(buffer.region);
        return buffer;
    }
    buffer.bytes = buffer.heap = memset(new_buffer(size), 0, size);
    if (memory == MEMORY_REGISTERED)
        must(rdk_region_register(rdk_conn_domain(conn), buffer.heap, size, rights, &buffer.region));
    return buffer;
}

static void close_buffer(struct buffer *buffer) {
    rdk_region_close(buffer->region);
    free(buffer->heap);
}

static void target_server(const struct run *run) {
    rdk_conn *conn = accept_client(run);
    enum memory memory = run->memory == MEMORY_ALLOCATED ? MEMORY_ALLOCATED : MEMORY_REGISTERED;
    struct buffer target = open_buffer(conn, memory, flag_offset(run) + PAGE, ALL_RIGHTS);
    fill_pattern(target.bytes, run->size);
    stamp(target.bytes, run->size, 0);
    rdk_remote remote = rdk_region_remote(target.region);
    must(rdk_send(conn, &remote, sizeof remote, RDK_FOREVER));

    while (!*(volatile char *)(target.bytes + flag_offset(run)))
        usleep(20000);
    if (!ended(rdk_peek(conn, RDK_FOREVER)))
        fail("the target got a message");
    rdk_close(conn);
    close_buffer(&target);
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
    struct initiator self = {.conn = connect_to_server(run), .size = run->size, .depth = run->depth};
    struct buffer local = open_buffer(self.conn, run->memory, run->size + STAMP, 0);
    self.bytes = local.bytes;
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
    rdk_close(self.conn);
    close_buffer(&local);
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
    {"fetch-add", "rdk_fetch_add", fetch_add_client, target_server, false},
    {"compare-swap", "rdk_compare_swap", compare_swap_client, target_server, false},
    {0},
};
