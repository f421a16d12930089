// From each state, exactly the legal steps work. The others say which step it was, and change nothing.
#include "harness.h"

static const char *const names[] = {"RESET", "INIT", "RTR", "RTS", "ERR"};

static void walk_to(rdk_qp *qp, rdk_state goal, const rdk_endpoint *peer) {
    CHECK_OK(rdk_qp_transition(qp, RDK_QP_RESET, NULL));
    for (rdk_state state = RDK_QP_INIT; state <= goal; state++)
        CHECK_OK(rdk_qp_transition(qp, state, state == RDK_QP_RTR ? peer : NULL));
    CHECK_EQ(rdk_qp_state(qp), goal);
}

static void try_every_step(rdk_qp *qp, const rdk_endpoint *peer) {
    for (rdk_state from = RDK_QP_RESET; from <= RDK_QP_ERR; from++) {
        for (rdk_state to = RDK_QP_RESET; to <= RDK_QP_ERR; to++) {
            bool legal = to == RDK_QP_RESET || to == from + 1 || (to == RDK_QP_ERR && from != RDK_QP_RESET);
            walk_to(qp, from, peer);
            int result = rdk_qp_transition(qp, to, peer);
            if (legal) {
                CHECK_OK(result);
            } else {
                CHECK_FAILS(result, RDK_EINVAL, names[from]);
                CHECK_CONTAINS(rdk_last_error(), names[to]);
            }
            CHECK_EQ(rdk_qp_state(qp), legal ? to : from);
        }
    }
}

static void try_bad_peers(rdk_qp *qp, const rdk_endpoint *peer) {
    rdk_endpoint odd_mtu = *peer, long_qpn = *peer;
    odd_mtu.mtu = 1500;
    long_qpn.qpn = 1 << 24;
    walk_to(qp, RDK_QP_INIT, NULL);
    CHECK_FAILS(rdk_qp_transition(qp, RDK_QP_RTR, NULL), RDK_EINVAL, "peer");
    CHECK_FAILS(rdk_qp_transition(qp, RDK_QP_RTR, &(rdk_endpoint){.qpn = peer->qpn}), RDK_EINVAL, "GID");
    CHECK_FAILS(rdk_qp_transition(qp, RDK_QP_RTR, &odd_mtu), RDK_EINVAL, "MTU");
    CHECK_FAILS(rdk_qp_transition(qp, RDK_QP_RTR, &long_qpn), RDK_EINVAL, "queue pair number");
    CHECK_FAILS(rdk_qp_transition(qp, (rdk_state)99, peer), RDK_EINVAL, "99");
    CHECK_FAILS(rdk_qp_set_psn(qp, 1 << 24), RDK_EINVAL, "24");
    CHECK_EQ(rdk_qp_state(qp), RDK_QP_INIT);
    walk_to(qp, RDK_QP_RTS, peer);
    CHECK_FAILS(rdk_qp_set_psn(qp, 1), RDK_EINVAL, "RTS");
}

static rdk_state start;

// The queue pair goes through all of that, and still connects, from whichever state.
static void walk(side *self) {
    rdk_qp *qp;
    rdk_conn *conn;
    rdk_endpoint mine, peer;
    CHECK_OK(rdk_qp_create(&self->options, &qp));
    CHECK_EQ(rdk_qp_state(qp), RDK_QP_RESET);
    CHECK_OK(rdk_qp_address(qp, &mine));
    try_every_step(qp, &mine);
    try_bad_peers(qp, &mine);

    walk_to(qp, RDK_QP_RESET, NULL);
    CHECK_OK(rdk_qp_set_psn(qp, 0xfffffe)); // about to wrap
    CHECK_OK(rdk_qp_address(qp, &mine));
    CHECK_EQ(mine.psn, 0xfffffe);
    tell(self, &mine, sizeof mine);
    hear(self, &peer, sizeof peer);
    walk_to(qp, start, &peer);
    CHECK_OK(rdk_qp_connect(qp, &peer, &conn));
    meet(self);
    SEND_PATTERN(conn, 16000, self->is_server);
    RECV_PATTERN(conn, 16000, !self->is_server);
    part(self, conn);
}

void test(void) {
    for (start = RDK_QP_RESET; start <= RDK_QP_RTS; start++)
        run_pair(BY_HAND | ANY_WIRE, walk, walk);
}
