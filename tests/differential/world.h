/* The objects that one sequence has made, and what it knows about them.
 *
 * An object is known by its slot, which is the same on every device. Nothing that a device chooses (a key, a
 * QP number, an address) may reach the transcript or steer the random choices. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <sys/param.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define EACH(item, array) for (__typeof__(&*(array)) item = (array); item < (array) + COUNT(array); item++)
#define SLOT(item, array) ((int)((item) - (array)))

enum {
    PORT = 1,
    /* Sizes that neither device rounds up, so that both refuse the same request. */
    QUEUE_DEPTH = 15,
    MAX_SGE = 4,
    MAX_INLINE = 64,
    SMALLEST_MTU = 256,
    GRH_SIZE = 40,
    REMOTE_RIGHTS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
    ALL_RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_RIGHTS,
};

struct region {
    struct ibv_mr *mr;
    unsigned rights;
    uint64_t iova;
};

struct window {
    struct ibv_mw *mw;
    /* Of the latest bind that succeeded. They outlive an invalidation, so that the dead key gets tried. */
    uint32_t rkey;
    uint64_t addr;
    uint32_t length;
    struct region *region;
    struct queue_pair *bound_through;
};

struct shared_queue {
    struct ibv_srq *srq;
    int receives;
};

struct queue_pair {
    struct ibv_qp *qp;
    struct shared_queue *shared;
    /* Set while each end is ready for the other's requests. */
    struct queue_pair *peer;
    enum ibv_qp_state state;
    /* The attributes that have been given since the last reset. */
    int given;
    uint32_t qkey;
    unsigned rights;
    bool has_sent;
    int receives;
};

extern struct world {
    struct ibv_context *context;
    struct ibv_device_attr limits;
    struct ibv_ah_attr own_address;
    uint8_t empty_gid_index;
    struct ibv_pd *pds[3];
    struct ibv_cq *cqs[3];
    struct ibv_ah *ahs[4];
    struct region regions[8];
    struct window windows[3];
    struct shared_queue srqs[2];
    struct queue_pair qps[6];
} world;

static inline int qp_slot(const struct queue_pair *qp) {
    return SLOT(qp, world.qps);
}

/* The slot of the QP that has this number, or -1. */
static inline int slot_of_qp_number(uint32_t number) {
    EACH(qp, world.qps) {
        if (qp->qp && qp->qp->qp_num == number)
            return qp_slot(qp);
    }
    return -1;
}

static inline int *posted_receives(struct queue_pair *qp) {
    return qp->shared ? &qp->shared->receives : &qp->receives;
}
