#include "requests.h"

#include "random.h"
#include "transcript.h"

#include <stdio.h>
#include <string.h>

enum { LARGEST_DATAGRAM = 4096, LARGEST_MESSAGE = 9000 };

static enum ibv_wr_opcode pick_opcode(enum ibv_qp_type type) {
    /* Each type has those of the one before, and more. */
    static const enum ibv_wr_opcode opcodes[] = {
        IBV_WR_SEND,      IBV_WR_SEND_WITH_IMM,      IBV_WR_RDMA_WRITE,           IBV_WR_RDMA_WRITE_WITH_IMM,
        IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD,
    };
    return opcodes[below(type == IBV_QPT_UD ? 2 : type == IBV_QPT_UC ? 4 : COUNT(opcodes))];
}

/* Favours the lengths at which a message gains a packet. */
static uint32_t pick_length(uint32_t most) {
    uint32_t edge = (SMALLEST_MTU << below(5)) + below(3) - 1;
    uint32_t length = ONE_OF(below(2), below(MAX_INLINE + 1), below(SMALLEST_MTU), edge, below(most + 1));
    return MIN(length, most);
}

/* Spreads `length` bytes over `count` entries. The flaw goes to the first that is not empty. */
static void scatter(struct entry *entry, int count, struct ibv_pd *pd, unsigned rights, uint32_t length,
                    enum flaw flaw) {
    for (int i = 0; i < count; i++) {
        uint32_t part = i == count - 1 ? length : one_in(8) ? 0 : below(length + 1);
        struct place place =
            pick_place(pd, entry->is_receive ? RECEIVE_ZONE : LOCAL_ZONE, rights, part, part ? flaw : SOUND);
        entry->list[i] = (struct ibv_sge){place.addr, part, place.key};
        entry->bytes[i] = place.bytes;
        printf(" %u", part);
        if (place.flaw) {
            printf("(%s)", flaw_name(place.flaw));
            entry->local_fault = IBV_WC_LOC_PROT_ERR;
            flaw = SOUND;
        }
        length -= part;
    }
}

/* Inline data needs no region, and its key is not looked at. */
static void gather_inline(struct entry *entry, int count, uint32_t length) {
    static const char text[2 * MAX_INLINE] =
        "Inline data comes from memory that was never registered: 0123456789 abcdefghijklmnopqrstuvwxyz";
    for (int i = 0; i < count; i++) {
        uint32_t part = i == count - 1 ? length : below(length + 1);
        entry->list[i] = (struct ibv_sge){(uintptr_t)&text[below(MAX_INLINE / 2)], part, 0};
        printf(" %u(inline)", part);
        length -= part;
    }
}

static void add_list(struct request *request, struct ibv_pd *pd, uint32_t length, enum mistake mistake) {
    struct ibv_send_wr *wr = &request->wr;
    request->entry->length = length;
    wr->sg_list = request->entry->list;
    wr->num_sge = mistake == TOO_MANY_ENTRIES ? MAX_SGE + 1
                  : is_atomic(wr->opcode)     ? 1
                                              : between(length > 0, MAX_SGE);
    bool fits_inline = length <= MAX_INLINE && mistake != LOCAL_PLACE;
    if (!fetches(wr->opcode) && (mistake == TOO_MUCH_INLINE || (fits_inline && one_in(2)))) {
        wr->send_flags |= IBV_SEND_INLINE;
        gather_inline(request->entry, wr->num_sge, length);
    } else {
        scatter(request->entry, wr->num_sge, pd, fetches(wr->opcode) ? IBV_ACCESS_LOCAL_WRITE : 0, length,
                mistake == LOCAL_PLACE ? any_flaw() : SOUND);
    }
}

/* Aims at a window that has been bound at some time. Whether it still is, and for this use, is left to
 * chance. */
static bool aim_at_window(struct place *place, uint32_t length) {
    struct window *window = FIND(it, world.windows, it->length >= length && it->length > 0);
    if (!window)
        return false;
    uint32_t room = window->length - length;
    /* Never outside it, because Soft-RoCE checks only the bounds of the region. */
    int offset = ONE_OF(0, room, below(room + 1));
    *place = (struct place){.addr = window->addr + offset, .key = window->rkey};
    printf(" at mw%d%+d", SLOT(window, world.windows), offset);
    return true;
}

static void add_target(struct ibv_send_wr *wr, struct ibv_pd *pd, uint32_t length, enum mistake mistake) {
    unsigned right = is_atomic(wr->opcode) ? IBV_ACCESS_REMOTE_ATOMIC
                     : fetches(wr->opcode) ? IBV_ACCESS_REMOTE_READ
                                           : IBV_ACCESS_REMOTE_WRITE;
    /* Whether a refused write with immediate data uses up a receive depends on the device. */
    bool may_be_refused = wr->opcode != IBV_WR_RDMA_WRITE_WITH_IMM;
    struct place place;
    if (!(may_be_refused && mistake == NO_MISTAKE && one_in(3) && aim_at_window(&place, length))) {
        place = pick_place(pd, REMOTE_ZONE, right, length,
                           may_be_refused && mistake == REMOTE_PLACE ? any_flaw() : SOUND);
        printf(" at mr%d(%s)", SLOT(place.region, world.regions), flaw_name(place.flaw));
    }
    if (!is_atomic(wr->opcode)) {
        wr->wr.rdma.remote_addr = place.addr;
        wr->wr.rdma.rkey = place.key;
        return;
    }
    uint64_t misalignment = place.addr % 8;
    wr->wr.atomic.remote_addr = place.addr - misalignment;
    wr->wr.atomic.rkey = place.key;
    wr->wr.atomic.swap = (uint64_t)mrand48() << 16;
    wr->wr.atomic.compare_add = mrand48();
    if (place.bytes && one_in(2))
        memcpy(&wr->wr.atomic.compare_add, place.bytes - misalignment, 8);
}

static void add_destination(struct ibv_send_wr *wr, const struct queue_pair *to, struct ibv_ah *ah) {
    wr->wr.ud.ah = ah;
    wr->wr.ud.remote_qpn = to->qp->qp_num;
    wr->wr.ud.remote_qkey = to->qkey;
}

struct request bare_request(enum ibv_wr_opcode opcode) {
    struct entry *entry = new_entry();
    entry->opcode = opcode;
    return (struct request){{.wr_id = entry->id, .opcode = opcode}, entry};
}

struct request marker_request(const struct queue_pair *from, struct ibv_ah *ah) {
    struct request marker = bare_request(IBV_WR_SEND_WITH_IMM);
    marker.wr.send_flags = IBV_SEND_SIGNALED;
    marker.wr.imm_data = marker.wr.wr_id;
    if (from->qp->qp_type == IBV_QPT_UD)
        add_destination(&marker.wr, from->peer, ah);
    return marker;
}

struct request make_request(const struct queue_pair *from, const struct queue_pair *to, struct ibv_ah *ah,
                            enum mistake mistake) {
    enum ibv_qp_type type = from->qp->qp_type;
    struct request request = bare_request(pick_opcode(type));
    struct ibv_send_wr *wr = &request.wr;
    printf("request #%d %s", (int)wr->wr_id, opcode_name(wr->opcode));

    /* Devices differ in which end they blame when both are at fault. */
    if (mistake == LOCAL_PLACE && fetches(wr->opcode) && to->rights != REMOTE_RIGHTS)
        mistake = NO_MISTAKE;
    /* How much of a longer message leaves before a wrong entry is noticed is not defined. */
    uint32_t length = pick_length(mistake == LOCAL_PLACE ? SMALLEST_MTU
                                  : type == IBV_QPT_UD   ? LARGEST_DATAGRAM
                                                         : LARGEST_MESSAGE);
    if (mistake == TOO_MUCH_INLINE)
        length = MAX_INLINE + 1;
    if (is_atomic(wr->opcode))
        length = 8;
    /* The top bit tells it from a marker's. */
    wr->imm_data = mrand48() | 1u << 31;
    wr->send_flags = (one_in(2) ? IBV_SEND_SIGNALED : 0) | (one_in(8) ? IBV_SEND_SOLICITED : 0);
    add_list(&request, from->qp->pd, length, mistake);

    if (type == IBV_QPT_UD) {
        add_destination(wr, to, ah);
        if (mistake == WRONG_QKEY) {
            wr->wr.ud.remote_qkey++;
            printf(" wrong-qkey");
        }
    } else if (wr->opcode != IBV_WR_SEND && wr->opcode != IBV_WR_SEND_WITH_IMM) {
        add_target(wr, to->qp->pd, length, mistake);
    }
    putchar('\n');
    return request;
}

struct entry *make_receive(struct queue_pair *qp, bool may_be_wrong, struct ibv_recv_wr *wr) {
    struct entry *entry = new_entry();
    entry->is_receive = true;
    entry->posted = posted_receives(qp);
    /* Without a failed send to go by, Soft-RoCE does not show that a receive was too short. */
    bool only_reliable = qp->qp->qp_type == IBV_QPT_RC && !qp->shared;
    bool short_one = may_be_wrong && only_reliable && one_in(6),
         flawed = may_be_wrong && !short_one && one_in(12);
    int count = may_be_wrong && one_in(20) ? MAX_SGE + 1 : between(1, MAX_SGE);
    printf("receive #%d", (int)entry->id);
    entry->length = short_one ? pick_length(LARGEST_DATAGRAM) : LARGEST_MESSAGE;
    scatter(entry, count, qp->qp->pd, IBV_ACCESS_LOCAL_WRITE, entry->length, flawed ? any_flaw() : SOUND);
    putchar('\n');
    *wr = (struct ibv_recv_wr){.wr_id = entry->id, .sg_list = entry->list, .num_sge = count};
    return entry;
}
