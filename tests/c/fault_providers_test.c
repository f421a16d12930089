// What particular drivers do is survived, or named with its remedy. The test plays those drivers by standing
// between the library and the device.
#include "verbs_view.h"

#include <errno.h>
#include <limits.h>
#include <link.h>
#include <rdma/rdma_cma.h>

static enum { MLX5 = 1, IRDMA, SIW, BNXT_RE } driver;

// mlx5 counts a queue's limit in blocks of 64 bytes, of which a request takes several.
struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *shape) {
    uint64_t blocks = (192 + 32 + shape->cap.max_inline_data + 63) / 64;
    if (driver == MLX5 && blocks * shape->cap.max_send_wr > 32768) {
        errno = EINVAL;
        return NULL;
    }
    return REAL(ibv_create_qp)(pd, shape);
}

static void ask_for_a_deep_queue(side *self) {
    self->options.send_depth = 32768;
    rdk_conn *deep = join(self);
    SEND_PATTERN(deep, 100, 1);
    RECV_PATTERN(deep, 100, 1);
    self->options.send_depth = 0;
    rdk_conn *usual = join(self);
    CHECK(info_of(deep).inline_size < 220);
    CHECK(self->is_server || info_of(usual).inline_size == 220);
    part(self, deep);
    part(self, usual);
}

static bool is_connected;

int rdma_disconnect(struct rdma_cm_id *id) {
    is_connected = false;
    return REAL(rdma_disconnect)(id);
}

// irdma leaves a queue pair in the error state when it is reset. On iWARP, entering that state resets the
// TCP connection, and loses what it holds.
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask) {
    CHECK(!(is_connected && attributes->qp_state == IBV_QPS_ERR));
    bool is_ignored = driver == IRDMA && attributes->qp_state == IBV_QPS_RESET;
    return is_ignored ? 0 : REAL(ibv_modify_qp)(qp, attributes, mask);
}

static void send_and_close(side *self) {
    rdk_conn *conn = join(self);
    is_connected = true;
    SEND_PATTERN(conn, 100, 1);
    CHECK_OK(rdk_close(conn));
    meet(self);
}

static void receive_to_the_end(side *self) {
    rdk_conn *conn = join(self);
    RECV_PATTERN(conn, 100, 1);
    meet(self);
    close_after_peer(conn);
}

static void outlast_the_retries(side *self) {
    rdk_qp *qp, *unready;
    rdk_endpoint peer;
    self->options.retry_ms = 10;
    CHECK_OK(rdk_qp_create(&self->options, &qp));
    CHECK_OK(rdk_qp_create(&self->options, &unready));
    CHECK_OK(rdk_qp_address(unready, &peer));
    CHECK_FAILS(rdk_qp_connect(qp, &peer, &(rdk_conn *){0}), RDK_ELOST, "raise options.retry_ms");
    rdk_qp_close(unready);
}

// siw makes its TCP connection within the call, and no iWARP driver lets an unanswered id go.
static int refusals;
static struct rdma_cm_id *unanswered;

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *parameters) {
    if (driver == SIW && refusals++ < 3) {
        errno = ECONNREFUSED;
        return -1;
    }
    unanswered = id;
    return REAL(rdma_connect)(id, parameters);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event) {
    int result = REAL(rdma_get_cm_event)(channel, event);
    if (result == 0 && (*event)->id == unanswered)
        unanswered = NULL;
    // To a connector siw gives the read depths the other way round. This peer serves reads and issues none.
    if (result == 0 && driver == SIW && (*event)->event == RDMA_CM_EVENT_ESTABLISHED)
        (*event)->param.conn.initiator_depth = 0;
    return result;
}

static void read_a_word(side *self) {
    rdk_conn *conn = join(self);
    rdk_remote remote = hear_region(self);
    CHECK_OK(rdk_read(conn, &(uint64_t){0}, sizeof(uint64_t), &remote, 0, PATIENCE));
    CHECK_OK(rdk_close(conn));
}

static int ids_destroyed;

int rdma_destroy_id(struct rdma_cm_id *id) {
    CHECK(driver != SIW || id != unanswered);
    ids_destroyed++;
    return REAL(rdma_destroy_id)(id);
}

static void give_up_on_an_answer(side *self) {
    if (self->is_server) {
        start_listening(self);
        meet(self);
        return;
    }
    rdk_conn *conn;
    CHECK_OK(rdk_connect_start(server_address(self), &self->options, &conn));
    while (!unanswered)
        CHECK_EQ(rdk_established(conn, 1), RDK_ETIMEDOUT);
    rdk_close(conn);
    // The id goes once the listener has.
    rdk_poller *poller = poller_of(NULL);
    int before = ids_destroyed;
    meet(self);
    while (ids_destroyed == before)
        EXPECT_NO_EVENT(poller);
    rdk_poller_close(poller);
}

// Before rdma-core 47, bnxt_re adds the wrong number.
int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attributes) {
    int result = REAL(ibv_query_device)(context, attributes);
    if (driver == BNXT_RE)
        attributes->vendor_id = 0x14e4;
    return result;
}

static int rdma_core_release(void) {
    struct link_map *library;
    CHECK_EQ(dlinfo(dlopen("libibverbs.so.1", RTLD_LAZY), RTLD_DI_LINKMAP, &library), 0);
    char path[PATH_MAX];
    int release;
    CHECK(realpath(library->l_name, path));
    CHECK_EQ(sscanf(strrchr(path, '/'), "/libibverbs.so.1.%*d.%d", &release), 1);
    return release;
}

static void add(side *self) {
    rdk_conn *conn = join(self);
    rdk_remote remote = hear_region(self);
    if (rdma_core_release() < 47)
        CHECK_FAILS(rdk_fetch_add(conn, &remote, 0, 1, NULL, PATIENCE), RDK_ENOTSUP, "rdma-core 47");
    else
        CHECK_OK(rdk_fetch_add(conn, &remote, 0, 1, NULL, PATIENCE));
    CHECK_OK(rdk_compare_swap(conn, &remote, 0, 0, 1, NULL, PATIENCE));
    CHECK_OK(rdk_close(conn));
}

void test(void) {
    need_verbs();
    use_profile("roce", "");
    driver = MLX5;
    run_pair(BY_CM | FRAMED, ask_for_a_deep_queue, ask_for_a_deep_queue);
    driver = IRDMA;
    run_alone(BY_HAND | FRAMED, outlast_the_retries);
    driver = BNXT_RE;
    run_pair(BY_CM | FRAMED, be_target, add);
    use_profile("iwarp", "");
    driver = SIW;
    run_pair(BY_CM | PLAIN, be_target, read_a_word);
    run_pair(BY_CM | ANY_WIRE, receive_to_the_end, send_and_close);
    run_pair(BY_CM | FRAMED, give_up_on_an_answer, give_up_on_an_answer);
}
