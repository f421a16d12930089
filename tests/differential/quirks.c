#include "quirks.h"

#include "states.h"
#include "transcript.h"

#include <errno.h>
#include <string.h>

static bool on_soft_roce(void) {
    return strncmp(ibv_get_device_name(world.context->device), "rxe", 3) == 0;
}

int corrected_dereg_result(int result) {
    return on_soft_roce() && result == EINVAL ? EBUSY : result;
}

/* The first send that failed in any way, or the first receive that failed and was not merely flushed. */
static struct entry *first_failure(struct entry **entries, size_t count, bool is_receive) {
    for (size_t i = 0; i < count; i++) {
        enum ibv_wc_status status = entries[i]->wc.status;
        if (entries[i]->is_receive == is_receive && status && !(is_receive && status == IBV_WC_WR_FLUSH_ERR))
            return entries[i];
    }
    return NULL;
}

void correct_completions(struct entry **entries, size_t count) {
    if (!on_soft_roce())
        return;
    /* The flag has the kernel's value, which to a program means something else. */
    for (size_t i = 0; i < count; i++) {
        if (entries[i]->wc.wc_flags & IBV_WC_IP_CSUM_OK)
            entries[i]->wc.wc_flags ^= IBV_WC_IP_CSUM_OK | IBV_WC_WITH_INV;
    }

    struct entry *send = first_failure(entries, count, false), *receive = first_failure(entries, count, true);

    /* A request that fails before it is sent is flushed, with no word of why. */
    if (send && send->wc.status == IBV_WC_WR_FLUSH_ERR && send->local_fault)
        send->wc.status = send->local_fault;

    /* A receive that is too short and one with a wrong key fail alike. */
    if (receive && receive->wc.status == IBV_WC_LOC_QP_OP_ERR) {
        bool too_short = send && send->length > receive->length;
        receive->wc.status = too_short ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_PROT_ERR;
        if (too_short && send->wc.status == IBV_WC_REM_OP_ERR)
            send->wc.status = IBV_WC_REM_INV_REQ_ERR;
    }
}

void prompt_flush(struct queue_pair *qp) {
    if (on_soft_roce() && ibv_modify_qp(qp->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE))
        give_up("cannot move a QP to ERR");
}

/* Any post makes it look at the send queue, even one that it refuses. */
void prompt_drain(struct queue_pair *qp) {
    struct ibv_sge list[MAX_SGE + 1] = {0};
    struct ibv_send_wr too_long = {.sg_list = list, .num_sge = COUNT(list)}, *refused;
    if (on_soft_roce() && ibv_post_send(qp->qp, &too_long, &refused) == 0)
        give_up("a list that is too long was posted");
}

enum ibv_qp_state corrected_failure_state(const struct queue_pair *qp, bool as_sender) {
    return on_soft_roce() && as_sender && qp->qp->qp_type != IBV_QPT_RC ? IBV_QPS_SQE : query(qp).qp_state;
}

/* It keeps them in the queue. One reset empties that, and a second makes it start at the right place. */
void discard_refused_sends(struct queue_pair *qp) {
    force_state(qp, IBV_QPS_RESET);
    force_state(qp, IBV_QPS_RESET);
}
