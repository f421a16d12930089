// For tests that look at, or step between, the library and the device. They run on a real device, or
// under `rdmakit run`.
#ifndef VERBS_VIEW_H
#define VERBS_VIEW_H

#include "serving.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>

// Call it first: it may start the test again.
static inline void need_verbs(void) {
    if (!verbs_knows_the_device())
        restart_preloaded();
}

// The data-path calls of the side's device. Queues made afterwards use what the test puts there.
static inline struct ibv_context_ops *device_calls(side *self) {
    rdk_domain *domain;
    struct ibv_pd *pd;
    CHECK_OK(rdk_domain_open(self->host, NULL, &domain));
    CHECK_OK(rdk_domain_ibv_pd(domain, &pd));
    struct ibv_context *context = pd->context; // stays open for the life of the process
    rdk_domain_close(domain);
    return &context->ops;
}

static inline struct ibv_qp_attr attributes_of(const rdk_conn *conn) {
    const int wanted = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_PKEY_INDEX | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                       IBV_QP_RNR_RETRY | IBV_QP_MIN_RNR_TIMER | IBV_QP_MAX_QP_RD_ATOMIC;
    struct ibv_qp *qp;
    struct ibv_qp_attr attributes = {0};
    CHECK_OK(rdk_conn_ibv_qp(conn, &qp));
    CHECK_EQ(ibv_query_qp(qp, &attributes, wanted, &(struct ibv_qp_init_attr){0}), 0);
    return attributes;
}

// A test that defines a function of libibverbs gets the library's calls of it. This is the real one.
#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

#endif
