#include "traffic.h"

#include "objects.h"
#include "quirks.h"
#include "random.h"
#include "states.h"
#include "transcript.h"

#include <stdio.h>

enum { LONGEST_LIST = 4 };

static void post_receives(struct queue_pair *qp, int count, bool may_be_wrong) {
    struct ibv_recv_wr wrs[QUEUE_DEPTH + 1], *refused = NULL;
    for (int i = 0; i < count; i++) {
        /* One that finds the queue full has no other mistake. */
        make_receive(qp, may_be_wrong && *posted_receives(qp) + i < QUEUE_DEPTH, &wrs[i]);
        wrs[i].next = i + 1 < count ? &wrs[i + 1] : NULL;
    }
    int result =
        qp->shared ? ibv_post_srq_recv(qp->shared->srq, wrs, &refused) : ibv_post_recv(qp->qp, wrs, &refused);
    int taken = !result ? count : refused ? refused - wrs : 0;
    called(result, "post_%srecv qp%d %s taken=%d", qp->shared ? "srq_" : "", qp_slot(qp),
           state_name(qp->state), taken);
    *posted_receives(qp) += taken;
}

void post_any_receives(void) {
    struct queue_pair *qp = FIND(it, world.qps, it->qp);
    if (!qp || !provide_region(qp->qp->pd))
        return;
    post_receives(qp, qp->state != IBV_QPS_ERR && one_in(8) ? QUEUE_DEPTH + 1 : between(1, 4), true);
    if (qp->state == IBV_QPS_ERR) {
        prompt_flush(qp);
        WAIT_UNTIL(qp->receives == 0);
    }
    report();
}

bool provide_receives(struct queue_pair *qp, int count) {
    if (*posted_receives(qp) < count)
        post_receives(qp, count - *posted_receives(qp), true);
    if (*posted_receives(qp) < count)
        post_receives(qp, count - *posted_receives(qp), false);
    return *posted_receives(qp) >= count;
}

int post_requests(struct queue_pair *qp, struct request *requests, int count) {
    for (int i = 0; i + 1 < count; i++)
        requests[i].wr.next = &requests[i + 1].wr;
    requests[count - 1].wr.send_flags |= IBV_SEND_SIGNALED;
    qp->has_sent = true;
    struct ibv_send_wr *refused = NULL;
    int result = ibv_post_send(qp->qp, &requests[0].wr, &refused);
    int taken = !result ? count : refused ? (struct request *)refused - requests : 0;
    called(result, "post_send qp%d %s taken=%d", qp_slot(qp), state_name(qp->state), taken);
    return taken;
}

static bool has_failed(const struct queue_pair *qp) {
    return query(qp).qp_state >= IBV_QPS_SQE;
}

/* Waits for a failure to take the QP down, and for its receives to be flushed. */
static void await_failure(struct queue_pair *qp, bool as_sender) {
    if (qp->state == IBV_QPS_ERR)
        return;
    WAIT_UNTIL(has_failed(qp));
    qp->state = corrected_failure_state(qp, as_sender);
    printf("%s:failure qp%d -> %s\n", type_name(qp->qp->qp_type), qp_slot(qp), state_name(qp->state));
    if (qp->state == IBV_QPS_SQE)
        force_state(qp, IBV_QPS_ERR);
    WAIT_UNTIL(qp->receives == 0);
    unpair(qp);
}

/* Nothing acknowledges an unreliable message. A marker behind it shows that it has been handled. */
static void await_delivery(struct queue_pair *qp) {
    struct queue_pair *peer = qp->peer;
    struct request marker = marker_request(qp, qp->qp->qp_type == IBV_QPT_UD ? provide_ah(qp->qp->pd) : NULL);
    if (!post_requests(qp, &marker, 1))
        give_up("cannot post a marker");
    WAIT_UNTIL(marker.entry->done && (has_received(marker.wr.imm_data) || has_failed(peer)));
    if (!has_received(marker.wr.imm_data))
        await_failure(peer, false);
}

static enum ibv_wc_status first_failure(const struct request *requests, int count) {
    for (int i = 0; i < count; i++) {
        if (requests[i].entry->done && requests[i].entry->wc.status)
            return requests[i].entry->wc.status;
    }
    return IBV_WC_SUCCESS;
}

void see_through(struct queue_pair *qp, const struct request *requests, int count) {
    if (count == 0)
        return;
    struct queue_pair *peer = qp->peer;
    WAIT_UNTIL(requests[count - 1].entry->done);
    enum ibv_wc_status status = first_failure(requests, count);
    if (status != IBV_WC_SUCCESS)
        await_failure(qp, true);
    else if (qp->qp->qp_type != IBV_QPT_RC)
        await_delivery(qp);
    if (status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_OP_ERR)
        await_failure(peer, false);
    report();
    printf("states %s %s\n", state_name(query(qp).qp_state), peer ? state_name(query(peer).qp_state) : "-");
}

static bool is_equipped(struct queue_pair *qp) {
    return provide_region(qp->qp->pd) && (qp->qp->qp_type != IBV_QPT_UD || provide_ah(qp->qp->pd));
}

struct queue_pair *provide_sender(enum ibv_qp_type type) {
    struct queue_pair *qp =
        FIND(it, world.qps, it->peer && it->qp->qp_type == type && it->state == IBV_QPS_RTS);
    if (!qp)
        qp = connect_pair(type, PATIENT);
    return qp && is_equipped(qp) && is_equipped(qp->peer) ? qp : NULL;
}

/* Only the first request may have a mistake: a local error can flush earlier requests that have not been
 * acknowledged, and whether they have is a matter of timing. */
static void make_list(struct queue_pair *from, struct queue_pair *to, struct request *requests, int count,
                      enum mistake mistake) {
    struct ibv_ah *ah = from->qp->qp_type == IBV_QPT_UD ? provide_ah(from->qp->pd) : NULL;
    for (int i = 0; i < count; i++) {
        requests[i] = make_request(from, to, ah, i == 0 ? mistake : NO_MISTAKE);
        /* Without a fence, a request may overtake an earlier read. */
        if (i > 0 && fetches(requests[i - 1].wr.opcode))
            requests[i].wr.send_flags |= IBV_SEND_FENCE;
    }
}

void exchange(void) {
    enum ibv_qp_type type = ONE_OF(IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD);
    struct queue_pair *qp = provide_sender(type);
    int count = between(1, LONGEST_LIST);
    /* One more for a marker. */
    if (!qp || !provide_receives(qp->peer, count + 1))
        return;
    enum mistake mistake =
        one_in(3) ? ONE_OF(REMOTE_PLACE, between(NO_MISTAKE + 1, MISTAKES - 1)) : NO_MISTAKE;
    struct request requests[LONGEST_LIST];
    make_list(qp, qp->peer, requests, count, mistake);
    /* A device may notice only when the answer comes, and by then may have started on the rest. */
    if (requests[0].entry->local_fault && fetches(requests[0].wr.opcode))
        count = 1;
    see_through(qp, requests, post_requests(qp, requests, count));
}

/* One packet: Soft-RoCE counts those behind a refused one as lost, and then reports that, or stalls. */
void send_without_receive(void) {
    struct queue_pair *qp = connect_pair(IBV_QPT_RC, PATIENT);
    if (!qp || *posted_receives(qp->peer) > 0)
        return;
    struct request request =
        bare_request(ONE_OF(IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM));
    see_through(qp, &request, post_requests(qp, &request, 1));
}

void post_in_wrong_state(void) {
    struct queue_pair *qp =
        FIND(it, world.qps, it->qp && (it->state < IBV_QPS_RTS || it->state == IBV_QPS_ERR));
    if (!qp || !is_equipped(qp))
        return;
    struct request requests[2];
    make_list(qp, qp, requests, COUNT(requests), NO_MISTAKE);
    see_through(qp, requests, post_requests(qp, requests, COUNT(requests)));
    if (qp->state != IBV_QPS_ERR)
        discard_refused_sends(qp);
}

/* An RC QP whose peer has stopped answering. */
static struct queue_pair *abandoned_qp(enum patience patience) {
    struct queue_pair *qp = connect_pair(IBV_QPT_RC, patience);
    if (qp)
        force_state(qp->peer, ONE_OF(IBV_QPS_RESET, IBV_QPS_ERR));
    return qp && is_equipped(qp) ? qp : NULL;
}

void send_to_nobody(void) {
    struct queue_pair *qp = abandoned_qp(IMPATIENT);
    if (!qp)
        return;
    struct request requests[2];
    make_list(qp, qp, requests, COUNT(requests), NO_MISTAKE);
    see_through(qp, requests, post_requests(qp, requests, COUNT(requests)));
}

void overfill_send_queue(void) {
    struct queue_pair *qp = abandoned_qp(PATIENT);
    if (!qp)
        return;
    struct request requests[QUEUE_DEPTH + 1];
    make_list(qp, qp, requests, COUNT(requests), NO_MISTAKE);
    int taken = post_requests(qp, requests, COUNT(requests));
    force_state(qp, IBV_QPS_ERR);
    see_through(qp, requests, taken);
}
