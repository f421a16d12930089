#include "states.h"

#include "completions.h"
#include "objects.h"
#include "quirks.h"
#include "random.h"
#include "transcript.h"

#include <stdio.h>

enum {
    PSN_LIMIT = 1 << 24,
    /* Every attribute but those of path migration, which the embedded device does not have. */
    ATTRIBUTES = (2 * IBV_QP_DEST_QPN - 1) & ~(IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE),
    /* A pair still works after these change. */
    HARMLESS = IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY | IBV_QP_MIN_RNR_TIMER |
               IBV_QP_EN_SQD_ASYNC_NOTIFY,
};

static int rights_bit(const struct queue_pair *qp) {
    return qp->qp->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
}

/* What the manual of `ibv_modify_qp` requires on the way up from RESET. */
static int required_mask(const struct queue_pair *qp, enum ibv_qp_state to) {
    bool datagram = qp->qp->qp_type == IBV_QPT_UD, reliable = qp->qp->qp_type == IBV_QPT_RC;
    switch (to == qp->state + 1 ? to : IBV_QPS_UNKNOWN) {
    case IBV_QPS_INIT:
        return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | rights_bit(qp);
    case IBV_QPS_RTR:
        return IBV_QP_STATE | (datagram ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
               (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    case IBV_QPS_RTS:
        return IBV_QP_STATE | IBV_QP_SQ_PSN |
               (reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC
                         : 0);
    default:
        return IBV_QP_STATE;
    }
}

static struct ibv_qp_attr right_values(const struct queue_pair *peer) {
    struct ibv_qp_attr attr = {
        .port_num = PORT, .ah_attr = world.own_address, .dest_qp_num = peer->qp->qp_num, .timeout = PATIENT};
    attr.qp_access_flags = one_in(5) ? below(REMOTE_RIGHTS + 1) & REMOTE_RIGHTS : REMOTE_RIGHTS;
    attr.qkey = between(1, 1000);
    attr.path_mtu = between(IBV_MTU_256, IBV_MTU_4096);
    attr.rq_psn = attr.sq_psn = one_in(3) ? PSN_LIMIT - between(1, 20) : below(PSN_LIMIT);
    attr.max_rd_atomic = attr.max_dest_rd_atomic = ONE_OF(1, 4, 16);
    attr.min_rnr_timer = between(1, 8);
    attr.retry_cnt = below(3);
    /* Never 7, which would wait for ever for a receive. */
    attr.rnr_retry = below(3);
    return attr;
}

/* Spoils one value, and gives its bit. */
static int spoil_value(struct ibv_qp_attr *attr, int mask) {
    static const int bits[] = {IBV_QP_PORT, IBV_QP_AV, IBV_QP_PATH_MTU, IBV_QP_TIMEOUT,
                               IBV_QP_MAX_QP_RD_ATOMIC};
    const int *bit = FIND(it, bits, *it & mask);
    switch (bit ? *bit : 0) {
    case IBV_QP_PORT:
        attr->port_num = ONE_OF(0, PORT + 1);
        break;
    case IBV_QP_AV:
        attr->ah_attr = pick_address(true);
        break;
    case IBV_QP_PATH_MTU:
        attr->path_mtu = IBV_MTU_4096 + 1;
        break;
    case IBV_QP_TIMEOUT:
        attr->timeout = 32;
        break;
    case IBV_QP_MAX_QP_RD_ATOMIC:
        attr->max_rd_atomic = 255;
        break;
    }
    return bit ? *bit : 0;
}

void unpair(struct queue_pair *qp) {
    if (qp->peer)
        qp->peer->peer = NULL;
    qp->peer = NULL;
}

struct ibv_qp_attr query(const struct queue_pair *qp) {
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;
    if (ibv_query_qp(qp->qp, &attr, IBV_QP_STATE | qp->given, &init))
        give_up("cannot query a QP");
    return attr;
}

static void print_attributes(const struct queue_pair *qp) {
    struct ibv_qp_attr attr = query(qp);
    const struct {
        int bit;
        const char *name;
        int value;
    } fields[] = {
        {IBV_QP_ACCESS_FLAGS, "rights", attr.qp_access_flags},
        {IBV_QP_PORT, "port", attr.port_num},
        {IBV_QP_QKEY, "qkey", attr.qkey},
        {IBV_QP_PATH_MTU, "mtu", attr.path_mtu},
        {IBV_QP_TIMEOUT, "timeout", attr.timeout},
        {IBV_QP_RETRY_CNT, "retry", attr.retry_cnt},
        {IBV_QP_RNR_RETRY, "rnr_retry", attr.rnr_retry},
        {IBV_QP_MIN_RNR_TIMER, "rnr_timer", attr.min_rnr_timer},
        {IBV_QP_MAX_QP_RD_ATOMIC, "reads_out", attr.max_rd_atomic},
        {IBV_QP_MAX_DEST_RD_ATOMIC, "reads_in", attr.max_dest_rd_atomic},
    };
    printf("query_qp qp%d -> %s", qp_slot(qp), state_name(attr.qp_state));
    EACH(field, fields) {
        if (qp->given & field->bit)
            printf(" %s=%d", field->name, field->value);
    }
    putchar('\n');
}

static bool modify(struct queue_pair *qp, struct ibv_qp_attr attr, int mask, int spoiled) {
    enum ibv_qp_state from = qp->state, to = mask & IBV_QP_STATE ? attr.qp_state : from;
    if (!called(ibv_modify_qp(qp->qp, &attr, mask), "modify_qp qp%d %s %s to %s mask=%#x spoiled=%#x",
                qp_slot(qp), type_name(qp->qp->qp_type), state_name(from), state_name(to), mask, spoiled))
        return false;
    qp->state = to;
    qp->given = to == IBV_QPS_RESET ? 0 : qp->given | mask;
    if (mask & IBV_QP_QKEY)
        qp->qkey = attr.qkey;
    if (mask & IBV_QP_ACCESS_FLAGS)
        qp->rights = attr.qp_access_flags;
    if (to == IBV_QPS_RESET) {
        qp->receives = 0;
        qp->has_sent = false;
    }
    if (to == IBV_QPS_SQD) {
        prompt_drain(qp);
        WAIT_UNTIL(!query(qp).sq_draining);
    }
    if (to == IBV_QPS_RESET || to == IBV_QPS_ERR || mask & ~HARMLESS)
        unpair(qp);
    if (to == IBV_QPS_ERR)
        WAIT_UNTIL(qp->receives == 0);
    return true;
}

void force_state(struct queue_pair *qp, enum ibv_qp_state state) {
    if (!modify(qp, (struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE, 0))
        give_up("cannot stop a QP");
}

static int any_attribute(void) {
    return IBV_QP_CUR_STATE << below(20) & ATTRIBUTES;
}

void modify_any_qp(void) {
    struct queue_pair *qp = FIND(it, world.qps, it->qp);
    if (!qp)
        return;
    /* A short walk, often from RESET, since most of the rules are on the way up from there. */
    if (one_in(2))
        force_state(qp, IBV_QPS_RESET);
    for (int calls = between(2, 8); calls > 0; calls--) {
        struct ibv_qp_attr attr = right_values(qp);
        enum ibv_qp_state onward = qp->state == IBV_QPS_ERR   ? IBV_QPS_RESET
                                   : qp->state == IBV_QPS_SQD ? IBV_QPS_RTS
                                                              : qp->state + 1;
        attr.qp_state = ONE_OF(onward, onward, onward, qp->state, below(IBV_QPS_ERR + 1));
        /* Soft-RoCE may never finish draining a send queue that has been used. */
        if (attr.qp_state == IBV_QPS_SQD && qp->has_sent)
            attr.qp_state = IBV_QPS_RTS;
        attr.cur_qp_state = qp->state;
        int mask = required_mask(qp, attr.qp_state);
        int spoiled = 0;
        /* One mistake at most, since verbs does not say which of two is reported. */
        if (one_in(2))
            mask ^= one_in(3) ? rights_bit(qp) : any_attribute();
        else if (one_in(3))
            spoiled = spoil_value(&attr, mask);
        /* Soft-RoCE checks no mask that lacks IBV_QP_STATE, so the only such one is right. */
        else if ((qp->state == IBV_QPS_INIT || qp->state == IBV_QPS_RTS) && one_in(4))
            mask = rights_bit(qp);
        /* Soft-RoCE refuses a new path in SQD. */
        if (qp->state == IBV_QPS_SQD)
            mask &= ~IBV_QP_AV;
        modify(qp, attr, mask, spoiled);
        print_attributes(qp);
    }
    report();
}

static void bring_up(struct queue_pair *qp, struct ibv_qp_attr attr) {
    if (qp->state != IBV_QPS_RESET)
        force_state(qp, IBV_QPS_RESET);
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++) {
        if (!modify(qp, attr, required_mask(qp, attr.qp_state), 0))
            give_up("cannot connect a QP");
    }
    print_attributes(qp);
}

struct queue_pair *connect_pair(enum ibv_qp_type type, enum patience patience) {
    struct queue_pair *one = provide_qp(type, NULL), *other = one ? provide_qp(type, one) : NULL;
    if (!other)
        return NULL;
    struct ibv_qp_attr ours = right_values(other), theirs = right_values(one);
    ours.timeout = patience;
    theirs.path_mtu = ours.path_mtu;
    theirs.rq_psn = ours.sq_psn;
    ours.rq_psn = theirs.sq_psn;
    theirs.max_dest_rd_atomic = ours.max_rd_atomic;
    ours.max_dest_rd_atomic = theirs.max_rd_atomic;
    bring_up(one, ours);
    bring_up(other, theirs);
    one->peer = other;
    other->peer = one;
    return one;
}
