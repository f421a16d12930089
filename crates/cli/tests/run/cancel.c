/* Stops event threads with pthread_cancel, as many verbs programs do. */
#include <assert.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

static void *cq_events(void *channel) {
    struct ibv_cq *cq;
    void *context;
    ibv_get_cq_event(channel, &cq, &context);
    return NULL;
}

static void *async_events(void *context) {
    struct ibv_async_event event;
    ibv_get_async_event(context, &event);
    return NULL;
}

static void *cm_events(void *channel) {
    struct rdma_cm_event *event;
    rdma_get_cm_event(channel, &event);
    return NULL;
}

static int cancel(void *(*wait)(void *), void *source) {
    pthread_t thread;
    void *result;
    assert(!pthread_create(&thread, NULL, wait, source));
    assert(!pthread_cancel(thread) && !pthread_join(thread, &result));
    return result == PTHREAD_CANCELED;
}

int main(void) {
    struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
    int cancelled = cancel(cq_events, ibv_create_comp_channel(context)) + cancel(async_events, context) +
                    cancel(cm_events, rdma_create_event_channel());
    printf("%d threads cancelled\n", cancelled);
    return ibv_close_device(context);
}
