/* Ends event threads as many verbs programs do: with pthread_cancel, or not at all. */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

struct source {
    int (*next_event)(void *handle);
    void (*destroy)(void *handle);
    void *handle;
    int fd;
};

static int next_cq_event(void *channel) {
    struct ibv_cq *cq;
    void *context;
    return ibv_get_cq_event(channel, &cq, &context);
}

static int next_async_event(void *context) {
    struct ibv_async_event event;
    return ibv_get_async_event(context, &event);
}

static int next_cm_event(void *channel) {
    struct rdma_cm_event *event;
    return rdma_get_cm_event(channel, &event);
}

static void destroy_cq_channel(void *channel) {
    assert(!ibv_destroy_comp_channel(channel));
}

static void close_device(void *context) {
    assert(!ibv_close_device(context));
}

static void destroy_cm_channel(void *channel) {
    rdma_destroy_event_channel(channel);
}

static pthread_barrier_t step;

static void *wait_once(void *argument) {
    struct source *source = argument;
    source->next_event(source->handle);
    return NULL;
}

/* An event loop whose source is destroyed between two of its turns. */
static void *outlive_source(void *argument) {
    struct source *source = argument;
    assert(source->next_event(source->handle) && errno == EAGAIN);
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    return wait_once(source);
}

static int is_cancelled(pthread_t thread) {
    void *result;
    assert(!pthread_cancel(thread) && !pthread_join(thread, &result));
    return result == PTHREAD_CANCELED;
}

int main(void) {
    struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
    struct ibv_comp_channel *completions = ibv_create_comp_channel(context);
    struct rdma_event_channel *connections = rdma_create_event_channel();
    struct source sources[] = {
        {next_cq_event, destroy_cq_channel, completions, completions->fd},
        {next_async_event, close_device, context, context->async_fd},
        {next_cm_event, destroy_cm_channel, connections, connections->fd},
    };
    int cancelled = 0, slept_on = 0;
    pthread_barrier_init(&step, NULL, 2);
    for (struct source *source = sources; source < sources + 3; source++) {
        pthread_t thread;
        assert(!pthread_create(&thread, NULL, wait_once, source));
        cancelled += is_cancelled(thread);

        assert(!fcntl(source->fd, F_SETFL, O_NONBLOCK));
        assert(source->next_event(source->handle) && errno == EAGAIN);
        assert(!pthread_create(&thread, NULL, outlive_source, source));
        pthread_barrier_wait(&step);
        source->destroy(source->handle);
        pthread_barrier_wait(&step);
        slept_on += is_cancelled(thread);
        assert(source->next_event(source->handle) && errno == EINVAL);
    }
    printf("%d threads cancelled, %d slept on\n", cancelled, slept_on);
}
