// Sends and receives.
#include "measure.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

// A batch is what fills about one receive buffer with the smallest messages.
enum { BATCH = 1024 };

struct end {
    rdk_conn *conn;
    rdk_poller *poller;
    size_t size;
    void *outgoing, *incoming;
    uint64_t sent, received;
};

static struct end open_end(const struct run *run, rdk_conn *(*establish)(const struct run *)) {
    struct end end = {.size = run->size, .incoming = new_buffer(run->size)};
    end.conn = establish(run);
    if (run->poller) {
        must(rdk_poller_create(&run->options, &end.poller));
        must(rdk_poller_add(end.poller, end.conn, NULL));
        must(rdk_poller_watch(end.poller, end.conn, RDK_EVENT_READABLE));
    }
    return end;
}

static void prepare_to_send(struct end *end) {
    end->outgoing = new_payload(end->size);
}

// What closing says does not matter: each client has flushed or had its answer by then.
static void close_end(struct end *end) {
    rdk_close(end->conn);
    rdk_poller_close(end->poller);
    free(end->outgoing);
    free(end->incoming);
}

static inline int send_next(struct end *end) {
    stamp(end->outgoing, end->size, end->sent++);
    return rdk_send(end->conn, end->outgoing, end->size, RDK_FOREVER);
}

static inline ssize_t receive_next(struct end *end) {
    rdk_event event;
    if (end->poller)
        must(rdk_poller_wait(end->poller, &event, 1, RDK_FOREVER));
    ssize_t len = rdk_recv(end->conn, end->incoming, end->size, RDK_FOREVER);
    if (len >= 0)
        check_message(end->incoming, len, end->size, end->received++);
    return len;
}

static void flush(void *state) {
    must(rdk_flush(((struct end *)state)->conn, RDK_FOREVER));
}

static struct timing drive(const struct run *run, void (*steps)(void *, uint64_t), unsigned operations) {
    RELEASED_BY(close_end) struct end end = open_end(run, connect_to_server);
    prepare_to_send(&end);
    return measure(run, (struct workload){&end, steps, flush, operations});
}

static void send_and_receive(void *state, uint64_t count) {
    while (count--) {
        must(send_next(state));
        must(receive_next(state));
    }
}

static struct timing exchange_client(const struct run *run) {
    return drive(run, send_and_receive, 2);
}

static void answer_server(const struct run *run) {
    RELEASED_BY(close_end) struct end end = open_end(run, accept_client);
    prepare_to_send(&end);
    while (!ended(receive_next(&end)))
        must(send_next(&end));
}

static void duplex_server(const struct run *run) {
    RELEASED_BY(close_end) struct end end = open_end(run, accept_client);
    prepare_to_send(&end);
    while (!ended(send_next(&end)) && !ended(receive_next(&end))) {
    }
}

static void send_singly(void *state, uint64_t count) {
    while (count--)
        must(send_next(state));
}

static struct timing stream_client(const struct run *run) {
    return drive(run, send_singly, 1);
}

static void receive_server(const struct run *run) {
    RELEASED_BY(close_end) struct end end = open_end(run, accept_client);
    while (!ended(receive_next(&end))) {
    }
}

struct batcher {
    struct end end; // First, for `flush`.
    struct iovec messages[BATCH];
};

static void send_batches(void *state, uint64_t count) {
    struct batcher *batcher = state;
    struct end *end = &batcher->end;
    const size_t size = end->size;
    while (count--) {
        const uint64_t first = end->sent;
        for (size_t i = 0; i < BATCH; i++)
            stamp(batcher->messages[i].iov_base, size, first + i);
        for (size_t taken = 0; taken < BATCH;)
            taken += must(rdk_send_batch(end->conn, batcher->messages + taken, BATCH - taken, RDK_FOREVER));
        end->sent += BATCH;
    }
}

static void close_batcher(struct batcher *batcher) {
    close_end(&batcher->end);
}

static struct timing batch_client(const struct run *run) {
    RELEASED_BY(close_batcher) struct batcher batcher = {.end = open_end(run, connect_to_server)};
    char *payloads = batcher.end.outgoing = new_buffer(BATCH * run->size);
    for (size_t i = 0; i < BATCH; i++) {
        batcher.messages[i] = (struct iovec){payloads + i * run->size, run->size};
        fill_pattern(batcher.messages[i].iov_base, run->size);
    }
    return measure(run, (struct workload){&batcher, send_batches, flush, BATCH});
}

static void borrow_server(const struct run *run) {
    RELEASED_BY(close_end) struct end end = {.conn = accept_client(run)};
    rdk_conn *conn = end.conn;
    struct iovec messages[BATCH];
    uint64_t received = 0;
    for (ssize_t count; !ended(count = rdk_borrow(conn, messages, BATCH, RDK_FOREVER));) {
        for (ssize_t i = 0; i < count; i++)
            check_message(messages[i].iov_base, messages[i].iov_len, run->size, received++);
        must(rdk_release(conn));
    }
}

static void build_in_place(void *state, uint64_t count) {
    struct end *end = state;
    while (count--) {
        void *space;
        must(rdk_reserve(end->conn, end->size, &space, RDK_FOREVER));
        memcpy(space, end->outgoing, end->size);
        stamp(space, end->size, end->sent++);
        must(rdk_commit(end->conn, end->size, RDK_FOREVER));
    }
}

static struct timing in_place_client(const struct run *run) {
    return drive(run, build_in_place, 1);
}

// The second thread numbers its messages from here, which tells them from the first's.
static const uint64_t SECOND_THREAD = 1ull << 63;

struct second_thread {
    struct end end;
    int cpu;
    atomic_bool stop;
    _Atomic uint64_t sent;
};

static void *send_until_stopped(void *state) {
    struct second_thread *thread = state;
    pin(thread->cpu);
    while (!atomic_load_explicit(&thread->stop, memory_order_relaxed)) {
        must(send_next(&thread->end));
        atomic_store_explicit(&thread->sent, thread->end.sent, memory_order_relaxed);
    }
    return NULL;
}

struct two_threads {
    struct end end; // First, for `flush` and `send_singly`.
    uint64_t second_at_start, second_at_end;
    _Alignas(CACHE_LINE) struct second_thread second;
};

// The last two times that a workload settles are when the clock starts and stops.
static void flush_and_count(void *state) {
    struct two_threads *threads = state;
    flush(threads);
    threads->second_at_start = threads->second_at_end;
    threads->second_at_end = threads->second.sent;
}

static struct timing threads_client(const struct run *run) {
    if (run->size < STAMP)
        fail("two threads need messages of at least %d bytes", STAMP);
    struct two_threads threads = {.end = open_end(run, connect_to_server)};
    threads.second.end = threads.end;
    prepare_to_send(&threads.end);
    prepare_to_send(&threads.second.end);
    threads.second.sent = threads.second.end.sent = SECOND_THREAD;
    threads.second.cpu = run->thread_cpu;
    pthread_t second;
    if (pthread_create(&second, NULL, send_until_stopped, &threads.second) != 0)
        fail("cannot start a thread");
    struct timing first = measure(run, (struct workload){&threads, send_singly, flush_and_count, 1});
    threads.second.stop = true;
    pthread_join(second, NULL);
    free(threads.second.end.outgoing);
    close_end(&threads.end);

    double operations = first.operations + (threads.second_at_end - threads.second_at_start);
    double mean_ns = first.mean_ns * first.operations / operations;
    return (struct timing){operations, mean_ns, mean_ns};
}

static void threads_server(const struct run *run) {
    RELEASED_BY(close_end) struct end end = open_end(run, accept_client);
    uint64_t next[] = {0, SECOND_THREAD};
    for (ssize_t len; !ended(len = rdk_recv(end.conn, end.incoming, end.size, RDK_FOREVER));)
        check_message(end.incoming, len, end.size, next[stamp_at(end.incoming, 0) >= SECOND_THREAD]++);
}

const struct bench_case message_cases[] = {
    {"latency", "half a round trip of rdk_send and rdk_recv", exchange_client, answer_server, false},
    {"stream", "rdk_send to rdk_recv", stream_client, receive_server, false},
    {"batch", "rdk_send_batch to rdk_borrow", batch_client, borrow_server, false},
    {"in-place", "rdk_reserve and rdk_commit to rdk_borrow", in_place_client, borrow_server, false},
    {"duplex", "both ends send, then receive", exchange_client, duplex_server, false},
    {"threads", "two threads send on one connection", threads_client, threads_server, false},
    {0},
};
