#include "memory.h"

#include "random.h"
#include "transcript.h"

#include <stdio.h>

enum { MARGIN = 512 };

/* Regions start in the middle of a page, and have margins in which a stray write would show. */
static _Alignas(4096) struct {
    uint64_t before[MARGIN / 8], zones[ZONES][ZONE_SIZE / 8], after[MARGIN / 8];
} arena[COUNT(world.regions)];

const char *flaw_name(enum flaw flaw) {
    static const char *const names[FLAWS] = {"sound",    "unknown-key",  "dead-key", "other-pd",
                                             "no-right", "before-start", "past-end"};
    return names[flaw];
}

enum flaw any_flaw(void) {
    return between(SOUND + 1, FLAWS - 1);
}

uint8_t *memory_of(const struct region *region) {
    return (uint8_t *)arena[SLOT(region, world.regions)].zones;
}

static struct region *pick_region(struct ibv_pd *pd, unsigned rights, enum flaw flaw) {
    return FIND(region, world.regions,
                region->mr && (region->mr->pd != pd) == (flaw == OTHER_PD) &&
                    ((region->rights & rights) != rights) == (flaw == NO_RIGHT));
}

/* A key that would have served, had its region not been deregistered. */
static uint32_t dead_key(const struct region *like) {
    struct ibv_mr *mr = ibv_reg_mr_iova(like->mr->pd, memory_of(like), REGION_SIZE, like->iova, ALL_RIGHTS);
    if (!mr)
        give_up("cannot register memory");
    uint32_t key = mr->rkey;
    if (ibv_dereg_mr(mr))
        give_up("cannot deregister memory");
    return key;
}

struct place pick_place(struct ibv_pd *pd, enum zone zone, unsigned rights, uint32_t length, enum flaw flaw) {
    struct region *region = pick_region(pd, rights, flaw);
    if (!region) {
        flaw = UNKNOWN_KEY;
        region = pick_region(pd, rights, flaw);
    }
    int room = ZONE_SIZE - length, excess = ONE_OF(1, 8);
    int offset = zone * ZONE_SIZE + ONE_OF(0, room, below(room + 1), below(room + 1));
    if (flaw == BEFORE_START)
        offset = -excess;
    if (flaw == PAST_END)
        offset = REGION_SIZE - length + excess;

    uint32_t key = zone == REMOTE_ZONE ? region->mr->rkey : region->mr->lkey;
    if (flaw == UNKNOWN_KEY)
        key ^= ONE_OF(0x80, 0x40000000);
    if (flaw == DEAD_KEY)
        key = dead_key(region);
    return (struct place){region, memory_of(region) + offset, region->iova + offset, key, flaw};
}

static uint64_t mix(uint64_t sum, uint64_t word) {
    sum = (sum ^ word) * 0x9e3779b97f4a7c15;
    return sum ^ sum >> 32;
}

void refill(enum zone zone) {
    uint64_t value = lrand48();
    EACH(slot, arena) {
        EACH(word, slot->zones[zone]) {
            *word = value = mix(value, 1);
        }
    }
}

static uint64_t checksum(uint64_t sum, const uint64_t *words, size_t size) {
    for (size_t i = 0; i < size / sizeof *words; i++)
        sum = mix(sum, words[i]);
    return sum;
}

void print_memory(void) {
    uint64_t sums[ZONES] = {0}, margins = 0;
    EACH(slot, arena) {
        for (enum zone zone = 0; zone < ZONES; zone++)
            sums[zone] = checksum(sums[zone], slot->zones[zone], ZONE_SIZE);
        margins = checksum(checksum(margins, slot->before, MARGIN), slot->after, MARGIN);
    }
    printf("memory local=%08x receive=%08x remote=%08x margins=%x\n", (uint32_t)sums[LOCAL_ZONE],
           (uint32_t)sums[RECEIVE_ZONE], (uint32_t)sums[REMOTE_ZONE], (uint32_t)margins);
}
