// What the machine can do with no library at all.
#include "measure.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SLOTS = 4096, SLOTS_PER_REPORT = 256, PIECE = 16 << 10, PIECES = 16 };

// Two lines apart, because the prefetcher fetches lines in pairs.
struct counter {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t value;
};

struct shared {
    struct counter produced, consumed, stop;
    struct {
        _Alignas(CACHE_LINE) _Atomic uint64_t number;
    } slots[SLOTS];
    _Alignas(PAGE) char pieces[PIECES][PIECE];
};

_Static_assert(sizeof(struct shared) <= SHARED_BYTES, "the floors fit the shared memory");

struct end {
    struct shared *shared;
    int socket;
    void *payload;
    size_t size;
    uint64_t position, known_consumed, messages;
};

static void publish(_Atomic uint64_t *word, uint64_t value) {
    atomic_store_explicit(word, value, memory_order_release);
}

// Spins until `word` reaches `value`, and returns false if the run ends first.
static inline bool await(struct shared *shared, _Atomic uint64_t *word, uint64_t value) {
    while (atomic_load_explicit(word, memory_order_acquire) < value)
        if (atomic_load_explicit(&shared->stop.value, memory_order_relaxed))
            return false;
    return true;
}

// The consumer's counter is read only when the ring looks full.
static inline void await_room(struct end *end, uint64_t capacity) {
    while (end->position - end->known_consumed == capacity)
        end->known_consumed = atomic_load_explicit(&end->shared->consumed.value, memory_order_acquire);
}

static struct timing drive(const struct run *run, void (*steps)(void *, uint64_t), unsigned operations) {
    struct end end = {
        .shared = run->shared, .socket = run->sibling, .payload = new_payload(run->size), .size = run->size};
    struct timing timing = measure(run, (struct workload){&end, steps, NULL, operations});
    publish(&end.shared->stop.value, true);
    shutdown(end.socket, SHUT_WR);
    free(end.payload);
    return timing;
}

static void line_steps(void *state, uint64_t count) {
    struct end *end = state;
    while (count--) {
        publish(&end->shared->produced.value, ++end->position);
        await(end->shared, &end->shared->consumed.value, end->position);
    }
}

static struct timing line_client(const struct run *run) {
    return drive(run, line_steps, 2);
}

static void line_server(const struct run *run) {
    struct shared *shared = run->shared;
    for (uint64_t number = 1; await(shared, &shared->produced.value, number); number++)
        publish(&shared->consumed.value, number);
}

static void ring_steps(void *state, uint64_t count) {
    struct end end = *(struct end *)state;
    while (count--) {
        await_room(&end, SLOTS);
        end.position++;
        publish(&end.shared->slots[end.position % SLOTS].number, end.position);
    }
    *(struct end *)state = end;
}

static struct timing ring_client(const struct run *run) {
    return drive(run, ring_steps, 1);
}

static void ring_server(const struct run *run) {
    struct shared *shared = run->shared;
    for (uint64_t number = 1; await(shared, &shared->slots[number % SLOTS].number, number); number++)
        if (number % SLOTS_PER_REPORT == 0)
            publish(&shared->consumed.value, number);
}

static size_t piece_at(size_t offset, size_t size) {
    return size - offset < PIECE ? size - offset : PIECE;
}

static void copy_steps(void *state, uint64_t count) {
    struct end *end = state;
    while (count--) {
        stamp(end->payload, end->size, end->messages++);
        for (size_t offset = 0; offset < end->size; offset += PIECE) {
            await_room(end, PIECES);
            memcpy(end->shared->pieces[end->position % PIECES], (char *)end->payload + offset,
                   piece_at(offset, end->size));
            publish(&end->shared->produced.value, ++end->position);
        }
    }
}

static struct timing copy_client(const struct run *run) {
    if (run->size == 0)
        fail("there is nothing to copy in 0 bytes");
    return drive(run, copy_steps, 1);
}

static void copy_server(const struct run *run) {
    struct shared *shared = run->shared;
    char *payload = new_buffer(run->size);
    size_t offset = 0;
    for (uint64_t position = 0, messages = 0; await(shared, &shared->produced.value, position + 1);) {
        size_t len = piece_at(offset, run->size);
        memcpy(payload + offset, shared->pieces[position % PIECES], len);
        publish(&shared->consumed.value, ++position);
        if ((offset += len) == run->size) {
            check_message(payload, offset, run->size, messages++);
            offset = 0;
        }
    }
    free(payload);
}

static void socket_steps(void *state, uint64_t count) {
    struct end *end = state;
    while (count--) {
        uint64_t sent = ++end->position, echoed = 0;
        if (write(end->socket, &sent, sizeof sent) < 0 || read(end->socket, &echoed, sizeof echoed) < 0 ||
            echoed != sent)
            fail("the socket gave no echo");
    }
}

static struct timing socket_client(const struct run *run) {
    return drive(run, socket_steps, 2);
}

static void socket_server(const struct run *run) {
    for (uint64_t number; read(run->sibling, &number, sizeof number) > 0;)
        if (write(run->sibling, &number, sizeof number) < 0)
            fail("the socket took no echo");
}

const struct bench_case floor_cases[] = {
    {"floor-line", "one cache line, one way", line_client, line_server, true},
    {"floor-ring", "a ring with one cache line a message", ring_client, ring_server, true},
    {"floor-copy", "two copies, through 256 KiB in 16 KiB pieces", copy_client, copy_server, true},
    {"floor-socket", "8 bytes over a Unix socket, one way", socket_client, socket_server, true},
    {0},
};
