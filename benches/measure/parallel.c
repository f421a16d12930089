// Two threads of one process each run a case on connections of their own. The figure is for both together.
#include "measure.h"

#include <pthread.h>

struct twin {
    struct run run;
    const struct bench_case *played;
    struct timing timing;
};

static void *be_client(void *state) {
    struct twin *self = state;
    pin(self->run.client_cpu);
    self->timing = self->played->client(&self->run);
    return NULL;
}

static void *be_server(void *state) {
    struct twin *self = state;
    self->played->server(&self->run);
    return NULL;
}

// The second client takes the server's CPU, so the case must have no server, or a passive one.
static struct timing run_twice(const struct run *run, const char *name, void *(*role)(void *)) {
    struct overlap overlap = {0};
    const struct bench_case *const tables[] = {transfer_cases, loop_cases, NULL};
    struct twin first = {.run = *run, .played = find_case(tables, name)};
    first.run.overlap = &overlap;
    struct twin second = first;
    second.run.client_cpu = run->server_cpu;
    pthread_t thread;
    if (pthread_create(&thread, NULL, role, &second) != 0)
        fail("cannot start a thread");
    role(&first);
    pthread_join(thread, NULL);
    return (struct timing){
        .operations = first.timing.operations + second.timing.operations,
        .mean_ns = 1 / (1 / first.timing.mean_ns + 1 / second.timing.mean_ns),
        .median_ns = 1 / (1 / first.timing.median_ns + 1 / second.timing.median_ns),
    };
}

static struct timing reads_client(const struct run *run) {
    return run_twice(run, "read", be_client);
}

static void reads_server(const struct run *run) {
    run_twice(run, "read", be_server);
}

static struct timing loops_client(const struct run *run) {
    return run_twice(run, "loop", be_client);
}

const struct bench_case parallel_cases[] = {
    {"parallel-read", "read, by two threads with a connection each", reads_client, reads_server, true},
    {"parallel-loop", "loop, by two threads with two connected ends each", loops_client, NULL, true},
    {0},
};
