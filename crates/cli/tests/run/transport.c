/* What a reliable connection between two processes promises. */
#include "pair.h"

#include <sys/mman.h>
#include <sys/resource.h>

enum { SIGNALED = IBV_SEND_SIGNALED, SLOT = 1 << 20 };

static uint8_t pattern(unsigned message, size_t index) {
    return message * 31 + index + (index >> 8);
}

static void fill(size_t offset, size_t len, unsigned message) {
    for (size_t i = 0; i < len; i++)
        memory[offset + i] = pattern(message, i);
}

static void check(size_t offset, size_t len, unsigned message) {
    for (size_t i = 0; i < len; i++)
        assert(memory[offset + i] == pattern(message, i));
}

/* Both processes draw the same sizes, of every magnitude from 0 up. */
static uint32_t random_len(void) {
    int bits = rand() % 21;
    return rand() % (1 << bits);
}

static void kill_child(void) {
    assert(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
    child = -1;
}

/* The sender runs far ahead of three receives, and overwrites inline data as soon as it is posted. */
static void stream(void) {
    enum { COUNT = 2000, BATCH = 8 };
    meet();
    for (int i = 0; !child && i < 3; i++)
        post_receive(i * SLOT, SLOT);
    for (unsigned i = 0; i < COUNT; i++) {
        uint32_t len = random_len();
        if (!child) {
            struct ibv_wc wc = expect(IBV_WC_SUCCESS);
            assert(wc.byte_len == len && wc.wr_id == i % 3 * SLOT);
            check(wc.wr_id, len, i);
            post_receive(wc.wr_id, SLOT);
            continue;
        }
        bool last = i % BATCH == BATCH - 1, inlined = i % 3;
        fill(i % BATCH * SLOT, len, i);
        post(IBV_WR_SEND, (last ? SIGNALED : 0) | (inlined ? IBV_SEND_INLINE : 0), i % BATCH * SLOT, 0, len);
        memset(memory + i % BATCH * SLOT, 0, inlined ? len : 0);
        if (last)
            expect(IBV_WC_SUCCESS);
    }
    barrier();
}

/* Each process writes, reads back, counts and overwrites, all in flight at once, in the other's memory. */
static void one_sided(void) {
    enum { COUNT = 300, THEIRS = 4 * SLOT, COUNTER = 6 * SLOT };
    meet();
    for (unsigned i = 0; i < COUNT; i++) {
        uint32_t len = random_len();
        fill(0, len, i);
        post(IBV_WR_RDMA_WRITE, 0, 0, THEIRS, len);
        post(IBV_WR_RDMA_READ, 0, SLOT, THEIRS, len);
        post(IBV_WR_RDMA_READ, 0, 2 * SLOT, THEIRS, len);
        post(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, COUNTER + 8, COUNTER, 8);
        post(IBV_WR_RDMA_WRITE, SIGNALED, 3 * SLOT, THEIRS, len);
        expect(IBV_WC_SUCCESS);
        check(SLOT, len, i);
        check(2 * SLOT, len, i);
        assert(*(uint64_t *)(memory + COUNTER + 8) == i);
    }
    barrier();
}

static void passive_target(void) {
    meet();
    if (child) {
        fill(0, SLOT, 1);
        post(IBV_WR_RDMA_WRITE, 0, 0, 0, SLOT);
    } else {
        while (__atomic_load_n(&memory[SLOT - 1], __ATOMIC_ACQUIRE) != pattern(1, SLOT - 1))
            sched_yield();
        check(0, SLOT, 1);
    }
    barrier();
}

static void revoked_key(void) {
    meet();
    if (child) {
        post(IBV_WR_RDMA_READ, SIGNALED, 0, 0, 8);
        expect(IBV_WC_SUCCESS);
    }
    barrier();
    assert(child || !ibv_dereg_mr(mr));
    barrier();
    if (child) {
        memset(memory, 1, 8);
        post(IBV_WR_RDMA_WRITE, 0, 0, 0, 8);
        post(IBV_WR_RDMA_WRITE, 0, 1, 0, 8);
        assert(expect(IBV_WC_REM_ACCESS_ERR).wr_id == 0 && expect(IBV_WC_WR_FLUSH_ERR).wr_id == 1);
    }
    barrier();
    assert(child || !memory[0]);
}

static void out_of_bounds(void) {
    meet();
    if (child) {
        post(IBV_WR_RDMA_READ, 0, 0, MEMORY - 7, 8);
        expect(IBV_WC_REM_ACCESS_ERR);
    }
    barrier();
}

static void short_receive(void) {
    meet();
    if (!child)
        post_receive(0, 4095);
    barrier();
    if (child)
        post(IBV_WR_SEND, 0, 0, 0, 4096);
    expect(child ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_LOC_LEN_ERR);
    barrier();
}

/* A message that failed for want of a receive is not delivered when one comes. */
static void rnr_exhausted(void) {
    rnr_retry = 3;
    meet();
    if (child) {
        post(IBV_WR_SEND, 0, 0, 0, 8);
        expect(IBV_WC_RNR_RETRY_EXC_ERR);
    }
    barrier();
    if (!child) {
        post_receive(0, 8);
        assert(ibv_poll_cq(cq, 1, &(struct ibv_wc){0}) == 0);
    }
    barrier();
}

static void late_responder(void) {
    fork_peer();
    open_device();
    create_qp();
    if (child) {
        connect_qp();
        post(IBV_WR_SEND, SIGNALED, 0, 0, 8);
    }
    barrier();
    if (!child) {
        post_receive(0, 8);
        connect_qp();
    }
    expect(IBV_WC_SUCCESS);
}

/* What a process sent before it died arrives; what is sent to it fails. */
static void dead_peer(void) {
    meet();
    post_receive(0, 8);
    barrier();
    if (!child)
        post(IBV_WR_SEND, 0, 0, 0, 8);
    barrier();
    if (!child)
        pause();
    kill_child();
    expect(IBV_WC_SUCCESS);
    post(IBV_WR_SEND, 0, 0, 0, 8);
    expect(IBV_WC_RETRY_EXC_ERR);
}

/* A grandchild outlives its parent, and can neither use that one's handles nor keep it looking alive. */
static void forked_heir(void) {
    meet();
    if (!child && !fork()) {
        struct ibv_wc wc;
        assert(ibv_poll_cq(cq, 1, &wc) < 0 && ibv_destroy_qp(qp) == EINVAL);
        barrier();
        _exit(read(control, &wc, 1));
    }
    if (!child)
        pause();
    barrier();
    post(IBV_WR_RDMA_WRITE, SIGNALED, 0, 0, 0);
    expect(IBV_WC_SUCCESS);
    kill_child();
    post(IBV_WR_RDMA_WRITE, 0, 0, 0, 0);
    expect(IBV_WC_RETRY_EXC_ERR);
}

static void overrun(void) {
    meet();
    assert(!ibv_resize_cq(cq, 2));
    for (int i = 0; i < 3; i++)
        child ? post(IBV_WR_SEND, 0, 0, 0, 8) : post_receive(0, 8);
    struct ibv_async_event event;
    assert(child || (!ibv_get_async_event(context, &event) && event.event_type == IBV_EVENT_CQ_ERR));
    barrier();
}

static void idle(void) {
    one_sided();
    struct rusage before, after;
    usleep(100000);
    getrusage(RUSAGE_SELF, &before);
    usleep(500000);
    getrusage(RUSAGE_SELF, &after);
    assert(after.ru_nvcsw - before.ru_nvcsw < 10);
}

static void read_only_memory(void) {
    open_device();
    void *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(!ibv_reg_mr(pd, page, 4096, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);
    assert(ibv_reg_mr(pd, page, 4096, IBV_ACCESS_REMOTE_READ));
}

static void restart(void) {
    assert(!ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE));
    init_qp();
    connect_qp();
}

/* A requester that is reset carries on, at the next PSN, with a responder that knows nothing of that. */
static void requester_restarts(void) {
    meet();
    for (int round = 0; round < 3; round++) {
        memory[0] = child ? 1 + round : 0;
        if (!child)
            post_receive(0, 4096);
        barrier();
        if (child)
            post(IBV_WR_SEND, SIGNALED, 0, 0, 4096);
        expect(IBV_WC_SUCCESS);
        assert(memory[0] == 1 + round);
        if (child) {
            first_psn = (first_psn + 1) & 0xffffff;
            restart();
        }
    }
    barrier();
}

/* The responder is left with more of a read's response than its ring holds. The read was never executed. */
static void requester_restarts_in_a_read(void) {
    meet();
    if (child) {
        post(IBV_WR_RDMA_READ, SIGNALED, 0, 0, 8);
        expect(IBV_WC_SUCCESS);
        kill(child, SIGSTOP);
        assert(waitpid(child, NULL, WUNTRACED) == child);
        post(IBV_WR_RDMA_READ, SIGNALED, 0, 0, MEMORY);
        first_psn++;
        restart();
        kill(child, SIGCONT);
        post(IBV_WR_SEND, SIGNALED, 0, 0, 8);
    } else {
        post_receive(0, 8);
    }
    expect(IBV_WC_SUCCESS);
}

static void unreliable_requester_restarts(void) {
    service = IBV_QPT_UC;
    requester_restarts();
}

/* Prints how five writes end, for the tests of injected faults. */
static void five_writes(void) {
    meet();
    for (int i = 0; child && i < 5; i++) {
        struct ibv_wc wc;
        post(IBV_WR_RDMA_WRITE, SIGNALED, 0, 0, 4096);
        while (!ibv_poll_cq(cq, 1, &wc))
            usleep(100);
        printf("%d ", wc.status);
    }
    barrier();
}

int main(int argc, char **argv) {
    const struct test_case cases[] = {
        CASE(stream),
        CASE(one_sided),
        CASE(passive_target),
        CASE(revoked_key),
        CASE(out_of_bounds),
        CASE(short_receive),
        CASE(rnr_exhausted),
        CASE(late_responder),
        CASE(dead_peer),
        CASE(forked_heir),
        CASE(overrun),
        CASE(idle),
        CASE(read_only_memory),
        CASE(five_writes),
        CASE(requester_restarts),
        CASE(requester_restarts_in_a_read),
        CASE(unreliable_requester_restarts),
    };
    return run_case(cases, argc, argv);
}
