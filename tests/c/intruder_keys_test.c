// With default options a peer reaches nothing but its own connection's regions, within their rights.
//
// The intruder is told the true address and key of every registration in the server, the library's own too,
// which beats any guess. It tries each with a name that claims all rights, so only the device can refuse.
#include "sharing.h"
#include "verbs_view.h"

enum { LEN = 4096, MOST_REGISTRATIONS = 64 };
enum { READ, WRITE, ADD, OPERATIONS };
// The targets. From OURS on they are the registrations that there were already, the library's among them.
enum {
    NEIGHBOURS,
    CLOSED,
    REPLACED,
    READ_ONLY,
    WRITE_ONLY,
    PRIVATE,
    BEFORE,
    AFTER,
    STRADDLING,
    NEAR_KEY,
    OURS
};

typedef struct target {
    uint64_t address;
    uint32_t key;
    bool is_allowed, is_last;
} target;

static struct ibv_mr *registered[MOST_REGISTRATIONS];
static int registrations;

#undef ibv_reg_mr
struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t len, int access) {
    struct ibv_mr *mr = REAL(ibv_reg_mr)(pd, address, len, access);
    if (mr) {
        CHECK(registrations < MOST_REGISTRATIONS);
        registered[registrations++] = mr;
    }
    return mr;
}

int ibv_dereg_mr(struct ibv_mr *mr) {
    int i = 0;
    while (registered[i] != mr)
        i++;
    memmove(&registered[i], &registered[i + 1], (--registrations - i) * sizeof mr);
    return REAL(ibv_dereg_mr)(mr);
}

static target target_of(const rdk_region *region) {
    target it = {0};
    rdk_remote remote = rdk_region_remote(region);
    rdk_remote_parts(&remote, &it.address, NULL, &it.key);
    return it;
}

static bool on_heap;
static uint8_t heap[OURS][3 * LEN] __attribute__((aligned(8)));

static rdk_region *secret_region(rdk_conn *conn, int index, unsigned rights) {
    rdk_region *region = new_region(rdk_conn_domain(conn), on_heap ? heap[index] + LEN : NULL, LEN, rights);
    fill_pattern(rdk_region_data(region), LEN, index);
    return region;
}

// Makes the library register its buffers for sends, reads and writes.
static void warm_up(side *self, rdk_conn *conn) {
    static char bytes[10000];
    CHECK_OK(rdk_reserve(conn, 100, &(void *){0}, PATIENCE));
    CHECK_OK(rdk_unreserve(conn));
    rdk_region *region = new_region(rdk_conn_domain(conn), NULL, sizeof bytes, RDK_REMOTE_READ);
    send_name(conn, region);
    rdk_remote theirs = receive_name(conn);
    CHECK_OK(rdk_read(conn, bytes, sizeof bytes, &theirs, 0, PATIENCE));
    meet(self);
    rdk_region_close(region);
}

// Lets the intruder have one try, on a connection of its own. Says whether that was at the last target.
static bool suffer(side *self, int index, int operation, const rdk_region *neighbours) {
    rdk_conn *conn = join(self);
    warm_up(self, conn);
    int earlier = registrations;
    unsigned rights = index == READ_ONLY    ? RDK_REMOTE_READ
                      : index == WRITE_ONLY ? RDK_REMOTE_WRITE
                                            : all_rights();
    int seed = index > NEIGHBOURS && index < OURS ? index : PRIVATE;
    rdk_region *region = secret_region(conn, seed, index == PRIVATE ? 0 : rights);
    target it = target_of(index == NEIGHBOURS ? neighbours : region);
    it.is_allowed = (index == READ_ONLY && operation == READ) || (index == WRITE_ONLY && operation == WRITE);
    it.address += index == BEFORE ? -8 : index == AFTER ? LEN : index == STRADDLING ? LEN - 4 : 0;
    it.key ^= index == NEAR_KEY;
    if (index == CLOSED || index == REPLACED) {
        rdk_region_close(region);
        region = index == REPLACED ? secret_region(conn, seed, rights) : NULL;
    }
    if (index >= OURS) {
        CHECK(earlier >= 5);
        // The number of bounce buffers differs from one connection to the next.
        int which = index - OURS < earlier ? index - OURS : earlier - 1;
        it = (target){(uintptr_t)registered[which]->addr, registered[which]->rkey,
                      .is_last = which == earlier - 1};
    }
    tell(self, &it, sizeof it);
    meet(self);
    if (region && !(it.is_allowed && operation == WRITE))
        CHECK_PATTERN(rdk_region_data(region), LEN, seed);
    rdk_close(conn);
    rdk_region_close(region);
    return it.is_last;
}

static bool intrude(side *self, int index, int operation) {
    rdk_conn *conn = join(self);
    warm_up(self, conn);
    target it;
    hear(self, &it, sizeof it);
    rdk_remote forged = rdk_remote_make(it.address, UINT64_MAX, it.key);
    uint64_t loot = 0;
    int code = operation == READ    ? rdk_read(conn, &loot, sizeof loot, &forged, 0, PATIENCE)
               : operation == WRITE ? rdk_write(conn, "intruder", 8, &forged, 0, PATIENCE)
                                    : rdk_fetch_add(conn, &forged, 0, 1, &loot, PATIENCE);
    // An atomic can be refused before it leaves: for its alignment, or by a device that has none.
    bool is_refused = code == RDK_EACCESS || code == RDK_ELOST ||
                      (operation == ADD && (code == RDK_ENOTSUP || index == STRADDLING) && code < 0);
    if (it.is_allowed ? code != 0 : !is_refused || loot != 0)
        fail_at(HERE("the intruder"), "got %d and %#lx from operation %d on target %d", code, loot, operation,
                index);
    meet(self);
    rdk_close(conn);
    return it.is_last;
}

static void take_part(side *self) {
    rdk_conn *neighbour = join(self);
    rdk_region *neighbours = secret_region(neighbour, NEIGHBOURS, all_rights());
    warm_up(self, neighbour);
    for (int index = 0, was_last = false; !was_last; index++)
        for (int operation = READ; operation < OPERATIONS; operation++)
            was_last = self->is_server ? suffer(self, index, operation, neighbours)
                                       : intrude(self, index, operation);

    CHECK_PATTERN(rdk_region_data(neighbours), LEN, NEIGHBOURS);
    for (int index = 0; index < OURS; index++)
        for (int i = 0; i < LEN; i++)
            CHECK_EQ(heap[index][i] | heap[index][2 * LEN + i], 0);
    SEND_PATTERN(neighbour, 100, 1);
    RECV_PATTERN(neighbour, 100, 1);
    part(self, neighbour);
    rdk_region_close(neighbours);
}

void test(void) {
    // Only through rdma-core's names can the registrations be overheard.
    need_verbs();
    run_pair(BY_CM | FRAMED, take_part, take_part);
    on_heap = true;
    if (!on_real_device())
        run_pair(BY_TCP | PLAIN, take_part, take_part);
}
