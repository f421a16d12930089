#include "windows.h"

#include "objects.h"
#include "random.h"
#include "traffic.h"
#include "transcript.h"

#include <stdio.h>

/* Type 1 has a verb of its own, which chooses the key. */
static int post_bind(struct queue_pair *qp, struct request *request) {
    struct ibv_send_wr *wr = &request->wr;
    struct ibv_mw *mw = wr->bind_mw.mw;
    if (mw->type == IBV_MW_TYPE_2)
        return post_requests(qp, request, 1);
    qp->has_sent = true;
    struct ibv_mw_bind bind = {wr->wr_id, IBV_SEND_SIGNALED, wr->bind_mw.bind_info};
    bool posted = called(ibv_bind_mw(qp->qp, mw, &bind), "bind_mw qp%d", qp_slot(qp));
    wr->bind_mw.rkey = mw->rkey;
    return posted;
}

void bind_window(void) {
    struct queue_pair *qp = provide_sender(IBV_QPT_RC);
    struct window *window = FIND(it, world.windows, it->mw);
    if (!qp || !window)
        return;
    struct ibv_mw *mw = window->mw;
    uint32_t length = between(1, ZONE_SIZE), old_key = mw->rkey;
    unsigned rights = one_in(3) ? below(REMOTE_RIGHTS + 1) & REMOTE_RIGHTS : REMOTE_RIGHTS;
    enum flaw flaw = one_in(5) ? ONE_OF(NO_RIGHT, BEFORE_START, PAST_END) : SOUND;
    struct place place =
        pick_place(qp->qp->pd, REMOTE_ZONE, IBV_ACCESS_MW_BIND | IBV_ACCESS_LOCAL_WRITE, length, flaw);
    /* So that an atomic, once aligned, stays inside. */
    if (place.flaw != BEFORE_START && place.flaw != PAST_END)
        place.addr -= place.addr % 8;

    struct request request = bare_request(IBV_WR_BIND_MW);
    request.entry->local_fault = IBV_WC_MW_BIND_ERR;
    request.wr.bind_mw.mw = mw;
    request.wr.bind_mw.rkey = ibv_inc_rkey(old_key);
    request.wr.bind_mw.bind_info = (struct ibv_mw_bind_info){place.region->mr, place.addr, length, rights};
    printf("request #%d BIND_MW mw%d type=%d to mr%d(%s) length=%u rights=%#x\n", (int)request.wr.wr_id,
           SLOT(window, world.windows), mw->type, SLOT(place.region, world.regions), flaw_name(place.flaw),
           length, rights);
    see_through(qp, &request, post_bind(qp, &request));

    /* The program keeps `rkey` true: it sets it after a bind of type 2, and restores it after one that
     * failed. */
    bool bound = request.entry->done && request.entry->wc.status == IBV_WC_SUCCESS;
    mw->rkey = bound ? request.wr.bind_mw.rkey : old_key;
    struct queue_pair *through = mw->type == IBV_MW_TYPE_2 ? qp : NULL;
    if (bound)
        *window = (struct window){mw, mw->rkey, place.addr, length, place.region, through};
}

void invalidate_window(void) {
    struct queue_pair *qp = provide_sender(IBV_QPT_RC);
    enum ibv_mw_type type = one_in(5) ? IBV_MW_TYPE_1 : IBV_MW_TYPE_2;
    struct window *window = FIND(it, world.windows, it->region && it->mw->type == type);
    if (!qp || !window)
        return;
    /* A send has only right keys, because Soft-RoCE acknowledges it before it looks at the key. */
    struct queue_pair *remote = window->bound_through ? window->bound_through->peer : NULL;
    bool by_send = one_in(2) && remote && remote->state == IBV_QPS_RTS && provide_region(window->mw->pd) &&
                   provide_receives(remote->peer, 1);
    if (by_send)
        qp = remote;
    /* Soft-RoCE would invalidate a window of any PD. */
    else if (window->mw->pd != qp->qp->pd)
        return;
    struct request request = bare_request(by_send ? IBV_WR_SEND_WITH_INV : IBV_WR_LOCAL_INV);
    request.wr.invalidate_rkey = window->rkey;
    if (!by_send)
        request.entry->local_fault = IBV_WC_LOC_QP_OP_ERR;
    printf("request #%d %s mw%d type=%d\n", (int)request.wr.wr_id, opcode_name(request.wr.opcode),
           SLOT(window, world.windows), window->mw->type);
    see_through(qp, &request, post_requests(qp, &request, 1));
    if (request.entry->done && request.entry->wc.status == IBV_WC_SUCCESS)
        window->region = NULL;
}
