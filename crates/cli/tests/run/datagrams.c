/* One UD queue pair that sends to another process and to itself. */
#include "pair.h"

enum { QKEY = 7, GRH = 40, LEN = 4000 };

static struct ibv_ah *ah;

static void meet_unconnected(void) {
    fork_peer();
    open_device();
    struct ibv_qp_init_attr init = {
        .send_cq = cq, .recv_cq = cq, .cap = {DEPTH, DEPTH, 1, 1, 0}, .qp_type = IBV_QPT_UD};
    assert((qp = ibv_create_qp(pd, &init)) &&
           (ah = ibv_create_ah(pd, &(struct ibv_ah_attr){.dlid = 1, .port_num = 1})));
    const int masks[] = {IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN};
    for (int step = 0; step < 3; step++) {
        struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT + step, .port_num = 1, .qkey = QKEY};
        assert(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[step]));
    }
    post_receive(0, GRH + LEN);
    exchange(&(struct address){.qp_num = qp->qp_num}, &peer, sizeof peer);
}

static void send_to(uint32_t qp_num) {
    struct ibv_sge entry = {(uintptr_t)memory + MEMORY - LEN, LEN, mr->lkey};
    struct ibv_send_wr *bad,
        wr = {.sg_list = &entry, .num_sge = 1, .opcode = IBV_WR_SEND, .wr.ud = {ah, qp_num, QKEY}};
    assert(!ibv_post_send(qp, &wr, &bad));
}

/* The first waits for the other process's greeting, so the second leaves after its post has returned. */
static void queued_datagram_to_self(void) {
    meet_unconnected();
    if (child) {
        kill(child, SIGSTOP);
        assert(waitpid(child, NULL, WUNTRACED) == child);
        send_to(peer.qp_num);
        send_to(qp->qp_num);
        kill(child, SIGCONT);
    }
    assert(expect(IBV_WC_SUCCESS).byte_len == GRH + LEN);
    barrier();
}

static void stopped_receiver_blocks_no_other(void) {
    meet_unconnected();
    if (child) {
        kill(child, SIGSTOP);
        assert(waitpid(child, NULL, WUNTRACED) == child);
        for (int i = 1; i < DEPTH; i++)
            send_to(peer.qp_num);
        send_to(qp->qp_num);
        assert(expect(IBV_WC_SUCCESS).src_qp == qp->qp_num);
        kill(child, SIGCONT);
    }
    barrier();
}

int main(int argc, char **argv) {
    const struct test_case cases[] = {CASE(queued_datagram_to_self), CASE(stopped_receiver_blocks_no_other)};
    return run_case(cases, argc, argv);
}
