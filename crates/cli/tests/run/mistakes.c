/* Makes five common mistakes, and checks that each fails as it does on a NIC. */
#include <assert.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <unistd.h>

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static char buffer[64];

static const int to_rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;

/* A queue pair that is connected to itself, unless `rtr_mask` is refused. */
static struct ibv_qp *looped(int rtr_mask) {
    struct ibv_qp_init_attr init = {
        .send_cq = cq, .recv_cq = cq, .cap.max_send_wr = 4, .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = ibv_create_qp(pd, &init);
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .port_num = 1,
        .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = qp->qp_num,
        .ah_attr = {.dlid = 1, .port_num = 1},
        .max_dest_rd_atomic = 1,
        .max_rd_atomic = 1,
    };
    assert(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS));
    attr.qp_state = IBV_QPS_RTR;
    if (ibv_modify_qp(qp, &attr, rtr_mask) == EINVAL) {
        assert(!ibv_destroy_qp(qp));
        return NULL;
    }
    attr.qp_state = IBV_QPS_RTS;
    assert(!ibv_modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                              IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
    return qp;
}

static int post(struct ibv_qp *qp, enum ibv_wr_opcode opcode, int offset) {
    struct ibv_sge sge = {(uintptr_t)buffer, 16, mr->lkey};
    struct ibv_send_wr *bad, wr = {.sg_list = &sge, .num_sge = 1, .opcode = opcode};
    wr.wr.rdma.remote_addr = (uintptr_t)buffer + offset;
    wr.wr.rdma.rkey = mr->rkey;
    return ibv_post_send(qp, &wr, &bad);
}

static void expect_access_error(enum ibv_wr_opcode opcode, int offset) {
    struct ibv_qp *qp = looped(to_rtr);
    struct ibv_wc wc;
    assert(!post(qp, opcode, offset));
    assert(ibv_poll_cq(cq, 1, &wc) == 1 && wc.status != IBV_WC_SUCCESS);
    assert(!ibv_destroy_qp(qp));
}

static void *acknowledge_late(void *unused) {
    sleep(2);
    ibv_ack_cq_events(cq, 1);
    return unused;
}

int main(void) {
    struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
    struct ibv_comp_channel *channel = ibv_create_comp_channel(context);
    pd = ibv_alloc_pd(context);
    cq = ibv_create_cq(context, 8, NULL, channel, 0);
    mr = ibv_reg_mr(pd, buffer, sizeof buffer, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    assert(!ibv_req_notify_cq(cq, 0));

    assert(!looped(to_rtr & ~IBV_QP_MIN_RNR_TIMER));
    expect_access_error(IBV_WR_RDMA_WRITE, sizeof buffer - 8);
    expect_access_error(IBV_WR_RDMA_READ, 0);

    struct ibv_qp *qp = looped(to_rtr);
    for (int i = 0; i < 4; i++)
        assert(!post(qp, IBV_WR_RDMA_WRITE, 16));
    assert(post(qp, IBV_WR_RDMA_WRITE, 16) == ENOMEM);
    assert(!ibv_destroy_qp(qp));

    void *cq_context;
    pthread_t thread;
    assert(!ibv_get_cq_event(channel, &cq, &cq_context));
    assert(!pthread_create(&thread, NULL, acknowledge_late, NULL));
    assert(!ibv_destroy_cq(cq));
    return pthread_join(thread, NULL);
}
