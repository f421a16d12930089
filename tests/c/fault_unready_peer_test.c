// A framed connect returns only once the RDMA path has carried a message, or fails naming both addresses.
#include "verbs_view.h"

#include <stdatomic.h>
#include <sys/mman.h>

static bool server_is_late, is_late;
static atomic_bool *has_reached_rtr;

static struct ibv_qp *last_modified;

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask) {
    last_modified = qp;
    if (is_late && !*has_reached_rtr && mask & IBV_QP_STATE && attributes->qp_state == IBV_QPS_RTR) {
        sleep_ms(150);
        *has_reached_rtr = true;
    }
    return REAL(ibv_modify_qp)(qp, attributes, mask);
}

static void one_is_late(side *self) {
    is_late = self->is_server == server_is_late;
    // By hand nothing tells of the peer's readiness, and these retries run out long before it.
    if (self->way & BY_HAND && !on_real_device())
        self->options.retry_ms = 10;
    rdk_conn *conn;
    if (self->way & BY_HAND) {
        rdk_qp *qp;
        CHECK_OK(rdk_qp_create(&self->options, &qp));
        conn = finish_by_hand(qp, self->links[0]);
    } else {
        conn = join(self);
    }
    CHECK(*has_reached_rtr);
    SEND_PATTERN(conn, 100, self->is_server);
    RECV_PATTERN(conn, 100, !self->is_server);
    part(self, conn);
}

static struct ibv_context_ops device;
static bool has_lost_an_ack;

// The first hello arrives, but its retries run out before the acknowledgement comes.
static int lose_first_ack(struct ibv_cq *cq, int most, struct ibv_wc *completions) {
    int count = device.poll_cq(cq, has_lost_an_ack ? most : 1, completions);
    if (!has_lost_an_ack && count == 1 && completions->status == IBV_WC_SUCCESS &&
        completions->opcode == IBV_WC_SEND) {
        has_lost_an_ack = true;
        completions->status = IBV_WC_RETRY_EXC_ERR;
        CHECK_EQ(ibv_modify_qp(last_modified, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE),
                 0);
    }
    return count;
}

static void say_hello_twice(side *self) {
    if (self->is_server) {
        struct ibv_context_ops *calls = device_calls(self);
        device = *calls;
        calls->poll_cq = lose_first_ack;
    }
    rdk_conn *conn = join(self);
    CHECK_EQ(has_lost_an_ack, self->is_server);
    meet(self);
    SEND_PATTERN(conn, 100, self->is_server);
    RECV_PATTERN(conn, 100, !self->is_server);
    part(self, conn);
}

static int retry_ms;

// The TCP setup works, and every RDMA packet is dropped.
static void firewalled(side *self) {
    use_profile("roce", "");
    setenv("RDMAKIT_SOFT_DEVICES", "2", true);
    add_fault("silent");
    self->options.device = self->is_server ? "soft0" : "soft1";
    rdk_conn *conn;
    if (self->is_server) {
        rdk_request *request;
        CHECK_OK(rdk_next_request(start_listening(self), PATIENCE, &request));
        CHECK(rdk_request_accept(request, NULL, 0, &conn) < 0);
        return;
    }
    self->options.retry_ms = retry_ms;
    self->options.connect_timeout_ms = retry_ms == PATIENCE ? 2000 : PATIENCE;
    CHECK_FAILS(rdk_connect(server_address(self), &self->options, &conn),
                retry_ms == PATIENCE ? RDK_ETIMEDOUT : RDK_EUNREACHABLE,
                "from soft1:1 (::ffff:127.0.82.2) to ::ffff:127.0.82.1");
}

void test(void) {
    need_verbs();
    has_reached_rtr =
        mmap(NULL, sizeof(atomic_bool), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(has_reached_rtr != MAP_FAILED);
    // On iWARP the kernel takes that step.
    for (unsigned setup = BY_CM; setup <= BY_HAND && !on_iwarp(); setup <<= 1) {
        for (int late = 0; late < 2; late++) {
            server_is_late = late;
            *has_reached_rtr = false;
            run_pair(setup | FRAMED, one_is_late, one_is_late);
        }
    }
    run_pair(BY_HAND | FRAMED, say_hello_twice, say_hello_twice);
    if (on_real_device())
        return;
    // Whether the retries or the connect timeout run out first.
    use_profile("roce", "");
    retry_ms = 20;
    run_pair(BY_TCP | FRAMED, firewalled, firewalled);
    retry_ms = PATIENCE;
    run_pair(BY_TCP | FRAMED, firewalled, firewalled);
}
