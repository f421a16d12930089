// Loopback addresses work, even on RoCE, where rdma_cm has no route for them. A listener on one serves no
// other host, though rdma_cm takes it for a wildcard.
#include "other_host.h"

static const char *bound_to, *called;

static void greet(side *self) {
    self->host = self->is_server ? bound_to : called;
    join_and_part(self);
}

static void two_hosts(side *self) {
    setenv("RDMAKIT_SOFT_DEVICES", "2", true);
    serve_only_this_host(self, "127.0.82.2", "127.0.82.1");
}

// On RoCE the route's addresses are what the caller wrote. Only the path tells where its packets come from.
static int forgeries;

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *attributes, int *mask) {
    int result = REAL(rdma_init_qp_attr)(id, attributes, mask);
    if (attributes->qp_state == IBV_QPS_RTR && forgeries > 0) {
        forgeries--;
        attributes->ah_attr.grh.dgid.raw[15]++;
    }
    return result;
}

static void claim_to_be_local(side *self) {
    forgeries = self->is_server;
    if (!self->is_server)
        CHECK_FAILS(rdk_connect(server_address(self), &self->options, &(rdk_conn *){0}), RDK_EREFUSED,
                    "it serves only its own machine");
    join_and_part(self);
}

void test(void) {
    need_verbs();
    const char *cases[][2] = {{"", "localhost"}, {"127.0.0.1", "127.0.0.1"}, {"localhost", ""}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        bound_to = cases[i][0], called = cases[i][1];
        run_pair(BY_LISTENER | ANY_WIRE, greet, greet);
    }
    if (on_real_device())
        return;
    use_profile("ib", "");
    run_pair(BY_CM | PLAIN, two_hosts, two_hosts);
    use_profile("roce", "");
    run_pair(BY_CM | PLAIN, two_hosts, two_hosts);
    run_pair(BY_CM | FRAMED, claim_to_be_local, claim_to_be_local);
}
