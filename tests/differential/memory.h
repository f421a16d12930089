/* The memory behind the regions, and the choice of right and wrong places in it. */
#pragma once

#include "world.h"

/* Verbs does not order accesses that play different parts, so each part has its own zone of every region. */
enum zone { LOCAL_ZONE, RECEIVE_ZONE, REMOTE_ZONE, ZONES };

enum { ZONE_SIZE = 10000, REGION_SIZE = ZONES * ZONE_SIZE };

/* What is wrong with a place. */
enum flaw { SOUND, UNKNOWN_KEY, DEAD_KEY, OTHER_PD, NO_RIGHT, BEFORE_START, PAST_END, FLAWS };

struct place {
    struct region *region;
    uint8_t *bytes;
    uint64_t addr;
    uint32_t key;
    enum flaw flaw;
};

const char *flaw_name(enum flaw flaw);
enum flaw any_flaw(void);

uint8_t *memory_of(const struct region *region);

/* Picks `length` bytes for use in `pd` with `rights`. The PD must have a region with all rights. */
struct place pick_place(struct ibv_pd *pd, enum zone zone, unsigned rights, uint32_t length, enum flaw flaw);

/* Gives a zone of every region known contents: at the start, and after a failure leaves them undefined. */
void refill(enum zone zone);

/* Prints a checksum of each zone, and one of the bytes between the regions. */
void print_memory(void);
