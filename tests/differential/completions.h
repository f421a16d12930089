/* The ledger of work requests, and waiting for what becomes of them.
 *
 * No wait ends because time has passed: each is for a fact that verbs promises. The deadline only turns a
 * hang into a failure. */
#pragma once

#include "memory.h"

#include <time.h>

struct entry {
    uint64_t id;
    bool is_receive;
    enum ibv_wr_opcode opcode;
    /* The count that a receive is part of while it is posted. */
    int *posted;
    struct ibv_sge list[MAX_SGE + 1];
    uint8_t *bytes[MAX_SGE + 1];
    uint32_t length;
    /* The status that the request earns by its own fault, before anything is sent. */
    enum ibv_wc_status local_fault;
    bool done;
    struct ibv_wc wc;
};

static inline bool is_atomic(enum ibv_wr_opcode opcode) {
    return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static inline bool fetches(enum ibv_wr_opcode opcode) {
    return opcode == IBV_WR_RDMA_READ || is_atomic(opcode);
}

void clear_ledger(void);
struct entry *new_entry(void);

/* Polls every CQ once. */
void collect(void);

/* Whether a receive with this immediate data has completed since the last report. */
bool has_received(uint32_t immediate);

/* Prints the completions since the last report, in an order that verbs defines, and then the memory. */
void report(void);

/* Collects, and gives up if the wait that began at `start` has no hope. */
void keep_waiting(time_t start, const char *condition);

#define WAIT_UNTIL(condition)                                                                                \
    for (time_t start_ = time(NULL); !(condition);)                                                          \
    keep_waiting(start_, #condition)
