#include "completions.h"

#include "quirks.h"
#include "transcript.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DEADLINE_SECONDS = 30 };

static struct entry ledger[8192];
static size_t entries;

/* In the order in which they were polled. */
static struct entry *unreported[256];
static size_t unreported_count;

void clear_ledger(void) {
    entries = 0;
}

struct entry *new_entry(void) {
    if (entries == COUNT(ledger))
        give_up("the ledger is full");
    ledger[entries] = (struct entry){.id = entries};
    return &ledger[entries++];
}

static void record(const struct ibv_wc *wc) {
    if (wc->wr_id >= entries || ledger[wc->wr_id].done || slot_of_qp_number(wc->qp_num) < 0 ||
        unreported_count == COUNT(unreported))
        give_up("a completion matches no request");
    struct entry *entry = unreported[unreported_count++] = &ledger[wc->wr_id];
    entry->done = true;
    entry->wc = *wc;
    if (entry->is_receive)
        --*entry->posted;
}

void collect(void) {
    EACH(cq, world.cqs) {
        struct ibv_wc wcs[4];
        for (int count; *cq && (count = ibv_poll_cq(*cq, COUNT(wcs), wcs));) {
            if (count < 0)
                give_up("cannot poll a CQ");
            for (int i = 0; i < count; i++)
                record(&wcs[i]);
        }
    }
}

void keep_waiting(time_t start, const char *condition) {
    if (time(NULL) - start > DEADLINE_SECONDS) {
        report();
        give_up(condition);
    }
    usleep(100);
    collect();
}

bool has_received(uint32_t immediate) {
    for (size_t i = 0; i < unreported_count; i++) {
        const struct ibv_wc *wc = &unreported[i]->wc;
        if (unreported[i]->is_receive && !wc->status && wc->wc_flags & IBV_WC_WITH_IMM &&
            wc->imm_data == immediate)
            return true;
    }
    return false;
}

/* A GRH holds the port's address and the like, which differ between devices. */
static void blank_grh(const struct entry *receive) {
    for (uint32_t i = 0, left = GRH_SIZE; left > 0 && i < MAX_SGE; i++) {
        uint32_t length = MIN(receive->list[i].length, left);
        if (length > 0)
            memset(receive->bytes[i], 0, length);
        left -= length;
    }
}

/* Only the fields that `ibv_poll_cq` defines for this kind of completion. */
static void print_success(const struct entry *entry, enum ibv_qp_type type) {
    const struct ibv_wc *wc = &entry->wc;
    printf(" opcode=%d", wc->opcode);
    if (entry->is_receive || wc->opcode == IBV_WC_RDMA_READ || wc->opcode == IBV_WC_COMP_SWAP ||
        wc->opcode == IBV_WC_FETCH_ADD)
        printf(" length=%u", wc->byte_len);
    if (!entry->is_receive)
        return;
    if (wc->wc_flags & IBV_WC_WITH_IMM)
        printf(" immediate=%#x", wc->imm_data);
    if (wc->wc_flags & IBV_WC_WITH_INV) {
        EACH(window, world.windows) {
            if (window->mw && window->rkey == wc->invalidated_rkey)
                printf(" invalidated=mw%d", SLOT(window, world.windows));
        }
    }
    if (type == IBV_QPT_UD) {
        printf(" from=qp%d grh=%d", slot_of_qp_number(wc->src_qp), !!(wc->wc_flags & IBV_WC_GRH));
        blank_grh(entry);
    }
}

/* A request that fails may have filled any part of its own destination. An atomic may have been done before
 * its result found no place. */
static void forget_undefined_bytes(const struct entry *entry) {
    if (entry->wc.status == IBV_WC_WR_FLUSH_ERR)
        return;
    /* One that is out of bounds lies at the edge of its region, in another zone. */
    if (entry->is_receive && entry->local_fault)
        refill(REMOTE_ZONE);
    if (entry->is_receive)
        refill(RECEIVE_ZONE);
    else if (entry->wc.status == IBV_WC_LOC_PROT_ERR && is_atomic(entry->opcode))
        refill(REMOTE_ZONE);
    else if (entry->wc.status == IBV_WC_LOC_PROT_ERR && entry->opcode == IBV_WR_RDMA_READ)
        refill(LOCAL_ZONE);
}

static void report_queue(const struct queue_pair *qp, bool receives) {
    for (size_t i = 0; i < unreported_count; i++) {
        const struct entry *entry = unreported[i];
        if (entry->wc.qp_num != qp->qp->qp_num || entry->is_receive != receives)
            continue;
        const char *what = !receives ? opcode_name(entry->opcode) : qp->shared ? "SRQ_RECV" : "RECV";
        printf("%s:%s qp%d #%d -> %s", type_name(qp->qp->qp_type), what, qp_slot(qp), (int)entry->id,
               status_name(entry->wc.status));
        if (entry->wc.status == IBV_WC_SUCCESS)
            print_success(entry, qp->qp->qp_type);
        else
            forget_undefined_bytes(entry);
        putchar('\n');
    }
}

void report(void) {
    collect();
    if (unreported_count == 0)
        return;
    correct_completions(unreported, unreported_count);
    EACH(qp, world.qps) {
        if (qp->qp) {
            report_queue(qp, false);
            report_queue(qp, true);
        }
    }
    unreported_count = 0;
    print_memory();
}
