// The raw handles work in libibverbs' own calls, or are refused where that library would not know them.
#include "serving.h"

#include <infiniband/verbs.h>

static void use_handles(rdk_conn *conn, rdk_region *region) {
    struct ibv_qp *qp;
    struct ibv_pd *pd;
    struct ibv_mr *mr;
    CHECK_OK(rdk_conn_ibv_qp(conn, &qp));
    CHECK_OK(rdk_domain_ibv_pd(rdk_conn_domain(conn), &pd));
    CHECK_OK(rdk_region_ibv_mr(region, &mr));
    CHECK(qp->pd == pd && mr->pd == pd && mr->addr == rdk_region_data(region));
    CHECK_EQ(qp->qp_num, info_of(conn).qpn);
    CHECK_EQ(strcmp(ibv_get_device_name(pd->context->device), info_of(conn).device), 0);

    struct ibv_qp_attr attr = {.min_rnr_timer = 5};
    CHECK_EQ(ibv_modify_qp(qp, &attr, IBV_QP_MIN_RNR_TIMER), 0);
    attr = (struct ibv_qp_attr){0};
    CHECK_EQ(ibv_query_qp(qp, &attr, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER, &(struct ibv_qp_init_attr){0}), 0);
    CHECK_EQ(attr.qp_state, IBV_QPS_RTS);
    CHECK(attr.min_rnr_timer == 5 || on_iwarp());

    // The peer reads memory that only raw verbs registered.
    void *data = new_pattern(1000, 1);
    struct ibv_mr *own = ibv_reg_mr(pd, data, 1000, IBV_ACCESS_REMOTE_READ);
    CHECK(own);
    rdk_remote remote = rdk_remote_make((uintptr_t)data, 1000, own->rkey);
    CHECK_OK(rdk_send(conn, &remote, sizeof remote, PATIENCE));
    RECV_PATTERN(conn, 1000, 1);
    CHECK_EQ(ibv_dereg_mr(own), 0);
    free(data);
}

static void be_refused(rdk_conn *conn, rdk_region *region) {
    struct ibv_qp *qp = NULL;
    struct ibv_pd *pd = NULL;
    struct ibv_mr *mr = NULL;
    CHECK_FAILS(rdk_conn_ibv_qp(conn, &qp), RDK_ENOTSUP, "rdmakit run");
    CHECK_FAILS(rdk_domain_ibv_pd(rdk_conn_domain(conn), &pd), RDK_ENOTSUP, "rdmakit run");
    CHECK_FAILS(rdk_region_ibv_mr(region, &mr), RDK_ENOTSUP, "rdmakit run");
    CHECK(!qp && !pd && !mr);
}

static void server(side *self) {
    rdk_conn *conn = join(self);
    rdk_region *region;
    CHECK_OK(rdk_region_alloc(rdk_conn_domain(conn), 64, 0, &region));
    (verbs_knows_the_device() ? use_handles : be_refused)(conn, region);
    rdk_region_close(region);
    CHECK_OK(rdk_close(conn));
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    if (verbs_knows_the_device()) {
        rdk_remote remote;
        char data[1000];
        CHECK_EQ(rdk_recv(conn, &remote, sizeof remote, PATIENCE), sizeof remote);
        CHECK_OK(rdk_read(conn, data, sizeof data, &remote, 0, PATIENCE));
        CHECK_OK(rdk_send(conn, data, sizeof data, PATIENCE));
    }
    close_after_peer(conn);
}

void test(void) {
    run_pair(BY_LISTENER | FRAMED, server, client);
    if (!verbs_knows_the_device())
        restart_preloaded();
}
