// One send plus one receive, through rdmakit and through bare verbs, for counting instructions.
// One thread plays both ends in turn, so that nothing spins and the count repeats.
#include "measure.h"

#include <errno.h>
#include <infiniband/verbs.h>

static void check_number(uint64_t received, uint64_t sent) {
    if (received != sent)
        fail("a message arrived wrong");
}

static inline void pass_number(rdk_conn *from, rdk_conn *to, uint64_t number) {
    uint64_t received;
    must(rdk_send(from, &number, sizeof number, RDK_FOREVER));
    must(rdk_recv(to, &received, sizeof received, RDK_FOREVER));
    check_number(received, number);
}

static void library_steps(void *state, uint64_t count) {
    rdk_conn **ends = state;
    while (count--) {
        pass_number(ends[0], ends[1], count);
        pass_number(ends[1], ends[0], count);
    }
}

static struct timing library_loop(const struct run *run) {
    rdk_listener *listener = open_listener(run);
    rdk_conn *ends[2];
    must(rdk_connect_start(address_of(listener, run).text, &run->options, &ends[0]));
    int accepted = RDK_ETIMEDOUT, established = RDK_ETIMEDOUT;
    while (accepted == RDK_ETIMEDOUT || established == RDK_ETIMEDOUT) {
        if (accepted == RDK_ETIMEDOUT && (accepted = rdk_accept(listener, 1, &ends[1])) != RDK_ETIMEDOUT)
            must(accepted);
        if ((established = rdk_established(ends[0], 1)) != RDK_ETIMEDOUT)
            must(established);
    }
    rdk_listener_close(listener);

    struct timing timing = measure(run, (struct workload){ends, library_steps, NULL, 2});
    rdk_shutdown(ends[0]);
    rdk_close(ends[0]);
    rdk_close(ends[1]);
    return timing;
}

enum { PORT = 1, DEPTH = 32, SENDS_PER_SIGNAL = DEPTH / 2 };

struct verbs_end {
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    uint64_t sent;
    uint64_t inbox[DEPTH];
};

static void *made(void *object, const char *what) {
    if (!object)
        fail("cannot get %s: %s", what, strerror(errno));
    return object;
}

static inline void verb(int error, const char *name) {
    if (error)
        fail("%s: %s", name, strerror(error));
}

static inline void post_receive(struct verbs_end *end, uint64_t slot) {
    struct ibv_sge entry = {(uintptr_t)&end->inbox[slot], sizeof *end->inbox, end->mr->lkey};
    struct ibv_recv_wr request = {.wr_id = slot, .sg_list = &entry, .num_sge = 1}, *refused;
    verb(ibv_post_recv(end->qp, &request, &refused), "ibv_post_recv");
}

static inline void pass_number_bare(struct verbs_end *from, struct verbs_end *to, uint64_t number) {
    // Made once, as a careful program would: clearing a request costs more than filling it.
    static struct ibv_sge entry = {.length = sizeof number};
    static struct ibv_send_wr request = {.sg_list = &entry, .num_sge = 1, .opcode = IBV_WR_SEND};
    struct ibv_send_wr *refused;
    entry.addr = (uintptr_t)&number;
    request.send_flags = IBV_SEND_INLINE | (++from->sent % SENDS_PER_SIGNAL ? 0 : IBV_SEND_SIGNALED);
    verb(ibv_post_send(from->qp, &request, &refused), "ibv_post_send");

    struct ibv_wc completion;
    int polled;
    do {
        polled = ibv_poll_cq(to->cq, 1, &completion);
        if (polled < 0 || (polled && completion.status != IBV_WC_SUCCESS))
            fail("a work request failed");
    } while (!polled || completion.opcode != IBV_WC_RECV);
    check_number(to->inbox[completion.wr_id], number);
    post_receive(to, completion.wr_id);
}

static void verbs_steps(void *state, uint64_t count) {
    struct verbs_end *ends = state;
    while (count--) {
        pass_number_bare(&ends[0], &ends[1], count);
        pass_number_bare(&ends[1], &ends[0], count);
    }
}

static void open_end(struct verbs_end *end, struct ibv_pd *pd) {
    end->cq = made(ibv_create_cq(pd->context, 2 * DEPTH, NULL, NULL, 0), "a completion queue");
    end->mr = made(ibv_reg_mr(pd, end->inbox, sizeof end->inbox, IBV_ACCESS_LOCAL_WRITE), "a region");
    struct ibv_qp_init_attr shape = {
        .send_cq = end->cq,
        .recv_cq = end->cq,
        .cap = {DEPTH, DEPTH, 1, 1, sizeof(uint64_t)},
        .qp_type = IBV_QPT_RC,
    };
    end->qp = made(ibv_create_qp(pd, &shape), "a queue pair");
}

static void connect_end(struct verbs_end *end, const struct verbs_end *peer) {
    struct ibv_port_attr port;
    verb(ibv_query_port(end->qp->context, PORT, &port), "ibv_query_port");
    struct ibv_qp_attr path = {
        .port_num = PORT,
        .path_mtu = port.active_mtu,
        .dest_qp_num = peer->qp->qp_num,
        .ah_attr = {.grh.hop_limit = 1, .dlid = port.lid, .is_global = true, .port_num = PORT},
        .min_rnr_timer = 12,
        .timeout = 14,
        .retry_cnt = 7,
        .rnr_retry = 7,
    };
    verb(ibv_query_gid(end->qp->context, PORT, 0, &path.ah_attr.grh.dgid) ? errno : 0, "ibv_query_gid");
    static const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] =
            IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
    };
    for (path.qp_state = IBV_QPS_INIT; path.qp_state <= IBV_QPS_RTS; path.qp_state++)
        verb(ibv_modify_qp(end->qp, &path, IBV_QP_STATE | masks[path.qp_state]), "ibv_modify_qp");
    for (uint64_t slot = 0; slot < DEPTH; slot++)
        post_receive(end, slot);
}

// The verbs objects last until the process ends.
static struct timing verbs_loop(const struct run *run) {
    struct ibv_device **devices = ibv_get_device_list(NULL);
    if (!devices || !devices[0])
        fail("there is no verbs device; try under `rdmakit run`");
    struct ibv_context *context = made(ibv_open_device(devices[0]), "the device");
    ibv_free_device_list(devices);
    struct ibv_pd *pd = made(ibv_alloc_pd(context), "a protection domain");
    static struct verbs_end ends[2];
    open_end(&ends[0], pd);
    open_end(&ends[1], pd);
    connect_end(&ends[0], &ends[1]);
    connect_end(&ends[1], &ends[0]);
    return measure(run, (struct workload){ends, verbs_steps, NULL, 2});
}

const struct bench_case loop_cases[] = {
    {"loop", "8 bytes sent and received by one thread", library_loop, NULL, true},
    {"verbs-loop", "the same in bare verbs, on the first device", verbs_loop, NULL, true},
    {0},
};
