/* Two processes with a reliable connection between them, and short ways to use it. */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ALL_RIGHTS = 15, DEPTH = 128, MEMORY = 8 << 20 };

struct address {
    uint32_t qp_num, rkey;
    uint64_t memory;
};

/* What a case may change before it calls `meet`. */
static bool mapped, on_srq;
static enum ibv_qp_type service = IBV_QPT_RC;
static uint8_t rnr_retry = 7;
static uint32_t first_psn = 0xfffffe;

static pid_t child; /* 0 in the child. */
static int control;
static struct ibv_context *context;
static struct ibv_comp_channel *channel;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_srq *srq;
static struct ibv_qp *qp;
static struct ibv_mr *mr;
static uint8_t *memory;
static struct address peer;

static inline void exchange(const void *ours, void *theirs, ssize_t len) {
    assert(write(control, ours, len) == len && recv(control, theirs, len, MSG_WAITALL) == len);
}

static inline void barrier(void) {
    char token = 0;
    exchange(&token, &token, 1);
}

static inline void fork_peer(void) {
    int ends[2];
    assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends) && (child = fork()) >= 0);
    if (!child)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    control = ends[!child];
    close(ends[!!child]);
}

static inline void open_device(void) {
    void *(*allocate)(size_t) = mapped ? dlsym(RTLD_DEFAULT, "softverbs_alloc") : malloc;
    assert((context = ibv_open_device(ibv_get_device_list(NULL)[0])) && (memory = allocate(MEMORY)));
    memset(memory, 0, MEMORY);
    pd = ibv_alloc_pd(context);
    channel = ibv_create_comp_channel(context);
    cq = ibv_create_cq(context, 2 * DEPTH, NULL, channel, 0);
    assert((mr = ibv_reg_mr(pd, memory, MEMORY, ALL_RIGHTS)));
    srq = on_srq ? ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}}) : NULL;
}

static inline void init_qp(void) {
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = ALL_RIGHTS};
    assert(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS));
}

static inline void create_qp(void) {
    struct ibv_qp_init_attr init = {
        .send_cq = cq, .recv_cq = cq, .srq = srq, .cap = {DEPTH, DEPTH, 2, 1, 1 << 20}, .qp_type = service};
    assert((qp = ibv_create_qp(pd, &init)));
    init_qp();
    exchange(&(struct address){qp->qp_num, mr->rkey, (uintptr_t)memory}, &peer, sizeof peer);
}

static inline void connect_qp(void) {
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = IBV_MTU_4096,
        .dest_qp_num = peer.qp_num,
        .ah_attr = {.dlid = 1, .port_num = 1},
        .rq_psn = 0xfffffe,
        .sq_psn = first_psn,
        .max_dest_rd_atomic = 4,
        .max_rd_atomic = 4,
        .min_rnr_timer = 12,
        .rnr_retry = rnr_retry,
        .timeout = 14,
        .retry_cnt = 7,
    };
    int if_reliable = service == IBV_QPT_RC ? ~0 : 0;
    assert(!ibv_modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                              (if_reliable & (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER))));
    attr.qp_state = IBV_QPS_RTS;
    assert(!ibv_modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_SQ_PSN |
                              (if_reliable & (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                              IBV_QP_MAX_QP_RD_ATOMIC))));
}

/* Returns in both processes, connected. The parent has used the device before it forks. */
static inline void meet(void) {
    open_device();
    fork_peer();
    if (!child)
        open_device();
    create_qp();
    connect_qp();
    barrier();
}

/* Posts `len` bytes from offset `local`, with that as its wr_id, to or from the peer's offset `remote`. */
static inline void post(enum ibv_wr_opcode opcode, unsigned flags, size_t local, size_t remote,
                        uint32_t len) {
    uintptr_t start = (uintptr_t)memory + local;
    struct ibv_sge list[2] = {{start, len / 3, mr->lkey}, {start + len / 3, len - len / 3, mr->lkey}};
    struct ibv_send_wr *bad, wr = {local, NULL, list, 2, opcode, .send_flags = flags};
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        wr.wr.atomic = (typeof(wr.wr.atomic)){peer.memory + remote, 1, 0, peer.rkey};
    else
        wr.wr.rdma = (typeof(wr.wr.rdma)){peer.memory + remote, peer.rkey};
    assert(!ibv_post_send(qp, &wr, &bad));
}

static inline void post_receive(size_t offset, uint32_t len) {
    struct ibv_recv_wr *bad,
        wr = {offset, NULL, &(struct ibv_sge){(uintptr_t)memory + offset, len, mr->lkey}, 1};
    assert(!(srq ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(qp, &wr, &bad)));
}

/* Sleeps until the next completion, which must have this status. */
static inline struct ibv_wc expect(enum ibv_wc_status status) {
    struct ibv_wc wc;
    for (bool armed = false; ibv_poll_cq(cq, 1, &wc) != 1; armed = !armed) {
        void *unused;
        assert(!(armed ? ibv_get_cq_event(channel, &cq, &unused) : ibv_req_notify_cq(cq, 0)));
        ibv_ack_cq_events(cq, armed);
    }
    assert(wc.status == status);
    return wc;
}

struct test_case {
    const char *name;
    void (*run)(void);
};

#define CASE(name)                                                                                           \
    { #name, name }

/* Runs the case that the first argument names. The second says where its memory and receives are. */
static inline int run_case(const struct test_case *cases, int argc, char **argv) {
    mapped = argc > 2 && !strcmp(argv[2], "mapped");
    on_srq = argc > 2 && !strcmp(argv[2], "srq");
    while (strcmp(cases->name, argv[1]))
        cases++;
    cases->run();
    int status = 0;
    if (child > 0)
        assert(waitpid(child, &status, 0) == child);
    return status != 0;
}
