// A batch of operations reaches the device in one ibv_post_send, but an atomic waits for a read before it.
#include "serving.h"

#include <infiniband/verbs.h>

// The longest chain that the library builds.
enum { OPS = 16 };

static struct ibv_context_ops device;
static int doorbells;

static int count_doorbell(struct ibv_qp *qp, struct ibv_send_wr *requests, struct ibv_send_wr **refused) {
    doorbells++;
    return device.post_send(qp, requests, refused);
}

static void poster(side *self) {
    struct ibv_pd *pd;
    CHECK_OK(rdk_domain_open(self->host, NULL, &self->options.domain));
    CHECK_OK(rdk_domain_ibv_pd(self->options.domain, &pd));
    device = pd->context->ops;
    pd->context->ops.post_send = count_doorbell;

    self->options.keepalive_ms = RDK_OFF;
    rdk_conn *conn = join(self);
    rdk_remote remote = hear_region(self);
    uint64_t source = 1, landing;
    rdk_op ops[OPS];
    const rdk_op_kind kinds[] = {RDK_OP_WRITE, RDK_OP_WRITE_IMMEDIATE, RDK_OP_FETCH_ADD, RDK_OP_READ};
    for (int i = 0; i < OPS; i++)
        ops[i] = (rdk_op){.kind = kinds[i * 4 / OPS],
                          .tag = i,
                          .data = &source,
                          .buffer = &landing,
                          .len = 8,
                          .remote = &remote};

    doorbells = 0;
    CHECK_EQ(rdk_post(conn, ops, OPS), OPS);
    for (int i = 0; i < OPS; i++)
        EXPECT_COMPLETION(conn, i);
    CHECK_EQ(doorbells, 1);

    // Otherwise the peer's device may execute the atomic before it has fetched the read's bytes.
    rdk_op read_then_add[] = {ops[OPS - 1], ops[OPS / 2]};
    CHECK_EQ(rdk_post(conn, read_then_add, 2), 2);
    EXPECT_COMPLETION(conn, OPS - 1);
    EXPECT_COMPLETION(conn, OPS / 2);
    CHECK_EQ(doorbells, 3);
    CHECK_OK(rdk_close(conn));
    rdk_domain_close(self->options.domain);
}

void test(void) {
    skip_on_iwarp("atomics or immediate data");
    if (!verbs_knows_the_device())
        restart_preloaded();
    run_pair(BY_CM | ANY_WIRE, poster, be_target);
}
