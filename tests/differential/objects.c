#include "objects.h"

#include "memory.h"
#include "quirks.h"
#include "random.h"
#include "states.h"
#include "transcript.h"

#include <limits.h>
#include <sys/mman.h>

/* More than a step can complete, since no step leaves a completion behind. */
enum { CQ_SIZE = 127 };

/* Mostly the first, so that objects fit together. That one lasts as long as the sequence. */
static struct ibv_pd **pick_pd(void) {
    return one_in(4) ? FIND(pd, world.pds, *pd) : world.pds;
}

static void create_pd(struct ibv_pd **pd) {
    *pd = ibv_alloc_pd(world.context);
    called(result_of(*pd), "alloc_pd pd%d", SLOT(pd, world.pds));
}

static void destroy_pd(struct ibv_pd **pd) {
    if (called(ibv_dealloc_pd(*pd), "dealloc_pd pd%d", SLOT(pd, world.pds)))
        *pd = NULL;
}

void toggle_pd(void) {
    struct ibv_pd **pd = &world.pds[between(1, COUNT(world.pds) - 1)];
    (*pd ? destroy_pd : create_pd)(pd);
}

static void create_cq(struct ibv_cq **cq, bool wrong) {
    int size = CQ_SIZE, vector = 0, mistake = wrong ? between(1, 4) : 0;
    switch (mistake) {
    case 1:
        size = 0;
        break;
    case 2:
        size = -1;
        break;
    case 3:
        size = world.limits.max_cqe + 1;
        break;
    case 4:
        vector = world.context->num_comp_vectors;
        break;
    }
    *cq = ibv_create_cq(world.context, size, NULL, NULL, vector);
    called(result_of(*cq), "create_cq cq%d mistake=%d", SLOT(cq, world.cqs), mistake);
}

static void destroy_cq(struct ibv_cq **cq) {
    if (called(ibv_destroy_cq(*cq), "destroy_cq cq%d", SLOT(cq, world.cqs)))
        *cq = NULL;
}

void toggle_cq(void) {
    struct ibv_cq **cq = &world.cqs[between(1, COUNT(world.cqs) - 1)];
    if (*cq)
        destroy_cq(cq);
    else
        create_cq(cq, one_in(3));
}

void resize_cq(void) {
    struct ibv_cq **cq = FIND(it, world.cqs, *it);
    int size = ONE_OF(0, CQ_SIZE, 4 * CQ_SIZE, INT_MAX);
    if (called(ibv_resize_cq(*cq, size), "resize_cq cq%d size=%d", SLOT(cq, world.cqs), size) &&
        (*cq)->cqe < size)
        give_up("a CQ is smaller than was asked");
}

static void create_region(struct region *region, struct ibv_pd *pd, unsigned rights) {
    uint8_t *start = memory_of(region);
    bool moved = one_in(3);
    uint64_t iova = moved ? 0x100000 + (uintptr_t)start % 4096 : (uintptr_t)start;
    struct ibv_mr *mr = moved ? ibv_reg_mr_iova(pd, start, REGION_SIZE, iova, rights)
                              : ibv_reg_mr(pd, start, REGION_SIZE, rights);
    *region = (struct region){mr, rights, iova};
    called(result_of(mr), "reg_mr%s mr%d rights=%#x", moved ? "_iova" : "", SLOT(region, world.regions),
           rights);
}

/* Registers a page that may lack the rights asked for, at an iova that may have another offset in its page.
 */
static void try_protected_page(void) {
    int protection = ONE_OF(PROT_NONE, PROT_READ),
        rights = ONE_OF(0, IBV_ACCESS_REMOTE_READ, IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_MW_BIND);
    void *page = mmap(NULL, 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        give_up("cannot map a page");
    int shift = protection == PROT_READ && rights == 0 ? ONE_OF(0, 8) : 0;
    struct ibv_mr *mr = ibv_reg_mr_iova(world.pds[0], page, 4096, (uintptr_t)page + shift, rights);
    if (called(result_of(mr), "reg_mr_iova protection=%d rights=%#x shift=%d", protection, rights, shift))
        called(ibv_dereg_mr(mr), "dereg_mr of that page");
    munmap(page, 4096);
}

static void destroy_region(struct region *region) {
    int result = corrected_dereg_result(ibv_dereg_mr(region->mr));
    if (called(result, "dereg_mr mr%d", SLOT(region, world.regions)))
        region->mr = NULL;
}

void toggle_region(void) {
    struct region *region = ANY(world.regions);
    if (one_in(8))
        try_protected_page();
    else if (region->mr)
        destroy_region(region);
    else
        create_region(region, *pick_pd(), below(ALL_RIGHTS + 1));
}

bool provide_region(struct ibv_pd *pd) {
    if (FIND(region, world.regions, region->mr && region->mr->pd == pd && region->rights == ALL_RIGHTS))
        return true;
    struct region *vacant = FIND(region, world.regions, !region->mr);
    if (vacant)
        create_region(vacant, pd, ALL_RIGHTS);
    return vacant && vacant->mr;
}

static void destroy_window(struct window *window) {
    if (called(ibv_dealloc_mw(window->mw), "dealloc_mw mw%d", SLOT(window, world.windows)))
        *window = (struct window){0};
}

void toggle_window(void) {
    struct window *window = ANY(world.windows);
    if (window->mw) {
        destroy_window(window);
        return;
    }
    int type = one_in(10) ? 3 : ONE_OF(IBV_MW_TYPE_1, IBV_MW_TYPE_2);
    struct ibv_pd **pd = pick_pd();
    window->mw = ibv_alloc_mw(*pd, type);
    called(result_of(window->mw), "alloc_mw mw%d pd%d type=%d", SLOT(window, world.windows),
           SLOT(pd, world.pds), type);
}

static void destroy_srq(struct shared_queue *shared) {
    if (called(ibv_destroy_srq(shared->srq), "destroy_srq srq%d", SLOT(shared, world.srqs)))
        *shared = (struct shared_queue){0};
}

void toggle_srq(void) {
    struct shared_queue *shared = ANY(world.srqs);
    if (shared->srq) {
        destroy_srq(shared);
        return;
    }
    struct ibv_srq_init_attr init = {.attr = {.max_wr = QUEUE_DEPTH, .max_sge = MAX_SGE}};
    int mistake = one_in(4) ? between(1, 3) : 0;
    switch (mistake) {
    case 1:
        init.attr.max_wr = 0;
        break;
    case 2:
        init.attr.max_wr = world.limits.max_srq_wr + 1;
        break;
    case 3:
        init.attr.max_sge = world.limits.max_srq_sge + 1;
        break;
    }
    struct ibv_pd **pd = pick_pd();
    shared->srq = ibv_create_srq(*pd, &init);
    called(result_of(shared->srq), "create_srq srq%d pd%d mistake=%d", SLOT(shared, world.srqs),
           SLOT(pd, world.pds), mistake);
}

void modify_srq(void) {
    struct shared_queue *shared = FIND(it, world.srqs, it->srq);
    if (!shared)
        return;
    struct ibv_srq_attr attr = {.srq_limit = ONE_OF(0, 1, QUEUE_DEPTH, QUEUE_DEPTH + 1)};
    int result = ibv_modify_srq(shared->srq, &attr, IBV_SRQ_LIMIT);
    if (!called(result, "modify_srq srq%d limit=%u", SLOT(shared, world.srqs), attr.srq_limit))
        return;
    attr = (struct ibv_srq_attr){0};
    result = ibv_query_srq(shared->srq, &attr);
    called(result, "query_srq max_wr=%u max_sge=%u limit=%u", attr.max_wr, attr.max_sge, attr.srq_limit);
}

struct ibv_ah_attr pick_address(bool wrong) {
    struct ibv_ah_attr address = world.own_address;
    switch (wrong ? between(1, 3) : 0) {
    case 1:
        address.is_global = 0;
        break;
    case 2:
        address.port_num = PORT + 1;
        break;
    case 3:
        address.grh.sgid_index = world.empty_gid_index;
        break;
    }
    return address;
}

static void create_ah(struct ibv_ah **ah, struct ibv_pd *pd, bool wrong) {
    struct ibv_ah_attr address = pick_address(wrong);
    *ah = ibv_create_ah(pd, &address);
    called(result_of(*ah), "create_ah ah%d global=%d port=%d empty_gid=%d", SLOT(ah, world.ahs),
           address.is_global, address.port_num, address.grh.sgid_index != world.own_address.grh.sgid_index);
}

static void destroy_ah(struct ibv_ah **ah) {
    if (called(ibv_destroy_ah(*ah), "destroy_ah ah%d", SLOT(ah, world.ahs)))
        *ah = NULL;
}

void toggle_ah(void) {
    struct ibv_ah **ah = ANY(world.ahs);
    if (*ah)
        destroy_ah(ah);
    else
        create_ah(ah, *pick_pd(), one_in(2));
}

struct ibv_ah *provide_ah(struct ibv_pd *pd) {
    struct ibv_ah **ah = FIND(it, world.ahs, *it && (*it)->pd == pd);
    if (!ah && (ah = FIND(it, world.ahs, !*it)))
        create_ah(ah, pd, false);
    return ah ? *ah : NULL;
}

static void create_qp(struct queue_pair *qp, enum ibv_qp_type type, bool wrong) {
    struct ibv_pd **pd = pick_pd();
    struct ibv_cq **send_cq = FIND(cq, world.cqs, *cq), **recv_cq = FIND(cq, world.cqs, *cq);
    /* Of the same PD, because Soft-RoCE checks a shared receive's keys against the QP's. */
    struct shared_queue *shared = one_in(2) ? FIND(it, world.srqs, it->srq && it->srq->pd == *pd) : NULL;
    struct ibv_qp_init_attr init = {
        .send_cq = *send_cq,
        .recv_cq = *recv_cq,
        .srq = shared ? shared->srq : NULL,
        .cap = {QUEUE_DEPTH, QUEUE_DEPTH, MAX_SGE, MAX_SGE, MAX_INLINE},
        .qp_type = type,
        .sq_sig_all = one_in(3),
    };
    int mistake = wrong ? between(1, 5) : 0;
    switch (mistake) {
    case 1:
        init.cap.max_send_wr = world.limits.max_qp_wr + 1;
        break;
    case 2:
        init.cap.max_recv_wr = world.limits.max_qp_wr + 1;
        break;
    case 3:
        init.cap.max_send_sge = world.limits.max_sge + 1;
        break;
    case 4:
        init.cap.max_recv_sge = world.limits.max_sge + 1;
        break;
    case 5:
        init.cap.max_inline_data = 1 << 16;
        break;
    }
    *qp = (struct queue_pair){.qp = ibv_create_qp(*pd, &init), .shared = shared, .state = IBV_QPS_RESET};
    called(result_of(qp->qp), "create_qp qp%d %s pd%d cq%d cq%d srq=%d signal_all=%d mistake=%d", qp_slot(qp),
           type_name(type), SLOT(pd, world.pds), SLOT(send_cq, world.cqs), SLOT(recv_cq, world.cqs),
           shared ? SLOT(shared, world.srqs) : -1, init.sq_sig_all, mistake);
}

static void destroy_qp(struct queue_pair *qp) {
    /* Soft-RoCE will not destroy a QP that a window is bound through. */
    EACH(window, world.windows) {
        if (window->bound_through == qp)
            destroy_window(window);
    }
    unpair(qp);
    if (called(ibv_destroy_qp(qp->qp), "destroy_qp qp%d", qp_slot(qp)))
        qp->qp = NULL;
}

void toggle_qp(void) {
    struct queue_pair *qp = ANY(world.qps);
    if (qp->qp)
        destroy_qp(qp);
    else
        create_qp(qp, ONE_OF(IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD), one_in(2));
}

struct queue_pair *provide_qp(enum ibv_qp_type type, const struct queue_pair *other_than) {
    struct queue_pair *qp =
        FIND(it, world.qps, it != other_than && it->qp && it->qp->qp_type == type && !it->peer);
    if (qp)
        return qp;
    qp = FIND(it, world.qps, it != other_than && !it->peer);
    if (!qp)
        return NULL;
    if (qp->qp)
        destroy_qp(qp);
    create_qp(qp, type, false);
    return qp->qp ? qp : NULL;
}

void create_first_objects(void) {
    create_pd(world.pds);
    create_cq(world.cqs, false);
    if (!world.pds[0] || !world.cqs[0])
        give_up("cannot create a PD and a CQ");
}

#define DESTROY_EACH(array, exists, destroy)                                                                 \
    EACH(it, array) {                                                                                        \
        if (exists)                                                                                          \
            destroy(it);                                                                                     \
        if (exists)                                                                                          \
            give_up("an object outlives its users");                                                         \
    }

void destroy_all_objects(void) {
    DESTROY_EACH(world.windows, it->mw, destroy_window)
    DESTROY_EACH(world.qps, it->qp, destroy_qp)
    DESTROY_EACH(world.srqs, it->srq, destroy_srq)
    DESTROY_EACH(world.ahs, *it, destroy_ah)
    DESTROY_EACH(world.regions, it->mr, destroy_region)
    DESTROY_EACH(world.cqs, *it, destroy_cq)
    DESTROY_EACH(world.pds, *it, destroy_pd)
}
