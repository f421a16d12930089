// Times one case between two pinned processes. The client keeps the time; the server follows until
// the connection closes. Any failed call or wrong byte ends the case with no figure.
#ifndef MEASURE_H
#define MEASURE_H

#include <rdmakit.h>
#include <stdatomic.h>
#include <string.h>

// Where the two ends of a read, write or atomic keep their bytes.
enum memory {
    MEMORY_ALLOCATED,    // Both in regions from rdk_region_alloc.
    MEMORY_REGISTERED,   // Both on the heap, registered.
    MEMORY_UNREGISTERED, // The target registered on the heap, the client's buffer not at all.
};

#define RELEASED_BY(function) __attribute__((cleanup(function)))

// Keeps each of two threads at work for as long as the other is timed.
struct overlap {
    atomic_int begun, ended;
};

// One run, as the command line gave it.
struct run {
    size_t size;
    double seconds;
    uint64_t count;          // If not zero, exactly so many steps instead of `seconds`.
    int depth;               // If not zero, so many transfers are posted at once.
    struct overlap *overlap; // NULL if one thread is timed.
    enum memory memory;
    bool srq;
    bool poller;
    rdk_options options;
    const char *host;
    const char *address; // Of the server, if it was started separately.
    int client_cpu, server_cpu, thread_cpu;
    int sibling;  // A Unix socket to the other process, if one forked the other.
    void *shared; // SHARED_BYTES of zeros that both processes then see.
};

enum { SHARED_BYTES = 1 << 20, CACHE_LINE = 64, PAGE = 4096 };

struct timing {
    double operations;
    double mean_ns;
    double median_ns;
};

struct bench_case {
    const char *name;
    const char *summary;
    struct timing (*client)(const struct run *);
    void (*server)(const struct run *); // NULL if the case needs one process.
    bool one_host;
};

// Each table ends with an entry that has no name.
extern const struct bench_case message_cases[], transfer_cases[], lifecycle_cases[], floor_cases[],
    loop_cases[], parallel_cases[];

// timing.c

struct workload {
    void *state;
    void (*steps)(void *state, uint64_t count);
    void (*settle)(void *state); // Waits for what is in flight, on the clock. May be NULL.
    unsigned operations_per_step;
};

struct timing measure(const struct run *run, struct workload work);
struct timing measure_for(double seconds, struct workload work); // For ../rust/measure.rs.

// cpus.c

void pin(int cpu);

// link.c

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline ssize_t must(ssize_t result) {
    if (result < 0)
        fail("%s", rdk_last_error());
    return result;
}

// Whether a server's call found that the client is done. Any other failure is fatal.
static inline bool ended(ssize_t result) {
    return result == RDK_ECLOSED || (must(result), false);
}

// `tables` ends with NULL.
static inline const struct bench_case *find_case(const struct bench_case *const *tables, const char *name) {
    for (; *tables; tables++)
        for (const struct bench_case *entry = *tables; entry->name; entry++)
            if (strcasecmp(entry->name, name) == 0)
                return entry;
    fail("no case is called '%s'; --help lists them", name);
}

typedef struct {
    char text[300];
} address_text;

address_text address_of(const rdk_listener *listener, const struct run *run);
address_text server_address(const struct run *run);
rdk_listener *open_listener(const struct run *run);
rdk_listener *listen_for_client(const struct run *run);
rdk_conn *accept_client(const struct run *run);
rdk_conn *connect_to_server(const struct run *run);

// payload.c: a fixed pattern, with the message's number stamped over both of its ends.

void *new_buffer(size_t size);
void *new_payload(size_t size);
void fill_pattern(void *payload, size_t size);
void check_pattern(const void *payload, size_t size);

enum { STAMP = sizeof(uint64_t) };

static inline void stamp(void *payload, size_t size, uint64_t number) {
    if (size >= 2 * STAMP)
        memcpy((char *)payload + size - STAMP, &number, STAMP);
    if (size >= STAMP)
        memcpy(payload, &number, STAMP);
    else if (size > 0)
        *(uint8_t *)payload = (uint8_t)number;
}

static inline uint64_t stamp_at(const void *payload, size_t offset) {
    uint64_t number;
    memcpy(&number, (const char *)payload + offset, STAMP);
    return number;
}

static inline bool has_stamp(const void *payload, size_t size, uint64_t number) {
    if (size < STAMP)
        return size == 0 || *(const uint8_t *)payload == (uint8_t)number;
    return stamp_at(payload, 0) == number && (size < 2 * STAMP || stamp_at(payload, size - STAMP) == number);
}

// Checks every message's length and stamps, and every byte of the first.
static inline void check_message(const void *payload, size_t len, size_t size, uint64_t number) {
    if (len != size || !has_stamp(payload, size, number))
        fail("message %llu arrived wrong, with %zu of %zu bytes", (unsigned long long)number, len, size);
    if (number == 0)
        check_pattern(payload, size);
}

#endif
