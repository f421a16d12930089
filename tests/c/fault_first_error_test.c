// Work that is flushed behind a failed request reports that request's cause. Of a failed completion, only
// the fields that verbs defines are read.
#include "verbs_view.h"

enum { WRITES = 8 };

static struct ibv_context_ops device;
static int noise;

static int poll_with_noise(struct ibv_cq *cq, int most, struct ibv_wc *completions) {
    int count = device.poll_cq(cq, most, completions);
    for (struct ibv_wc *done = completions; done < completions + count; done++) {
        struct ibv_wc real = *done;
        if (real.status == IBV_WC_SUCCESS)
            continue;
        memset(done, noise, sizeof *done);
        done->wr_id = real.wr_id, done->status = real.status;
        done->qp_num = real.qp_num, done->vendor_err = real.vendor_err;
    }
    return count;
}

static void target(side *self) {
    rdk_conn *conn = join(self);
    rdk_region *region = offer_region(self, rdk_conn_domain(conn), WRITES);
    meet(self);
    CHECK_EQ(memcmp(rdk_region_data(region), (char[WRITES]){0}, WRITES), 0);
    rdk_close(conn);
    rdk_region_close(region);
}

static void writer(side *self) {
    struct ibv_context_ops *calls = device_calls(self);
    device = *calls;
    calls->poll_cq = poll_with_noise;
    rdk_conn *conn = join(self);
    rdk_remote good = hear_region(self);
    uint64_t address, len;
    uint32_t rkey;
    rdk_remote_parts(&good, &address, &len, &rkey);
    rdk_remote bad = rdk_remote_make(address, len, rkey ^ 0x5555);

    rdk_op writes[WRITES];
    for (int i = 0; i < WRITES; i++)
        writes[i] = (rdk_op){
            .kind = RDK_OP_WRITE, .tag = i, .data = "x", .len = 1, .remote = i ? &good : &bad, .offset = i};
    CHECK_EQ(rdk_post(conn, writes, WRITES), WRITES);
    const char *cause = "the peer refused an access";
    for (int i = 0; i < WRITES; i++) {
        rdk_completion done;
        CHECK_EQ(rdk_poll(conn, &done, 1, PATIENCE), 1);
        CHECK(done.tag == (uint64_t)i && !done.from_peer);
        CHECK_FAILS(done.status, RDK_EACCESS, cause);
    }
    CHECK_FAILS(rdk_peek(conn, 0), RDK_ELOST, cause);
    CHECK_FAILS(rdk_close(conn), RDK_ELOST, cause);
    meet(self);
}

void test(void) {
    need_verbs();
    // As an opcode, 0x80 is a receive and zero a send.
    const int noises[] = {0, 0x80, 0xff};
    for (size_t i = 0; i < COUNT(noises); i++) {
        noise = noises[i];
        run_pair(BY_CM | ANY_WIRE, target, writer);
    }
}
