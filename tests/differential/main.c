/* Runs seeded random sequences of verbs calls, legal and not, on the first RDMA device, and prints what came
 * of each call. Two RoCE devices that follow the same rules print the same transcript. */
#include "objects.h"
#include "random.h"
#include "states.h"
#include "traffic.h"
#include "transcript.h"
#include "windows.h"

#include <netinet/in.h>
#include <stdio.h>

enum { STEPS_PER_SEED = 200 };

struct world world;

static const struct step {
    void (*run)(void);
    unsigned weight;
} steps[] = {
    {toggle_pd, 3},
    {toggle_cq, 2},
    {toggle_region, 10},
    {toggle_window, 4},
    {toggle_srq, 3},
    {toggle_ah, 2},
    {toggle_qp, 5},
    {resize_cq, 1},
    {modify_srq, 1},
    {modify_any_qp, 10},
    {post_any_receives, 4},
    {exchange, 44},
    {bind_window, 6},
    {invalidate_window, 4},
    {post_in_wrong_state, 2},
    {send_to_nobody, 1},
    {send_without_receive, 2},
    {overfill_send_queue, 1},
};

static void take_step(void) {
    unsigned total = 0;
    EACH(step, steps) {
        total += step->weight;
    }
    const struct step *step = steps;
    for (unsigned ticket = below(total); ticket >= step->weight; step++)
        ticket -= step->weight;
    step->run();
}

/* The port's RoCE v2 address over IPv4. */
static struct ibv_ah_attr find_own_address(void) {
    struct ibv_gid_entry gids[64];
    ssize_t count = ibv_query_gid_table(world.context, gids, COUNT(gids), 0);
    for (struct ibv_gid_entry *it = gids; it < gids + count; it++) {
        if (it->gid_type == IBV_GID_TYPE_ROCE_V2 && IN6_IS_ADDR_V4MAPPED((struct in6_addr *)it->gid.raw))
            return (struct ibv_ah_attr){
                .grh = {.dgid = it->gid, .sgid_index = it->gid_index, .hop_limit = 64},
                .is_global = 1,
                .port_num = PORT};
    }
    give_up("the device has no RoCE v2 address");
}

static void open_device(void) {
    struct ibv_device **devices = ibv_get_device_list(NULL);
    if (!devices || !devices[0])
        give_up("there is no RDMA device");
    world.context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    struct ibv_port_attr port;
    if (!world.context || ibv_query_device(world.context, &world.limits) ||
        ibv_query_port(world.context, PORT, &port))
        give_up("cannot open the device");
    world.empty_gid_index = MIN(port.gid_tbl_len - 1, UINT8_MAX);
    world.own_address = find_own_address();
}

static void run_seed(unsigned seed) {
    printf("seed %u\n", seed);
    srand48(seed);
    clear_ledger();
    for (enum zone zone = 0; zone < ZONES; zone++)
        refill(zone);
    create_first_objects();
    for (int i = 0; i < STEPS_PER_SEED; i++)
        take_step();
    report();
    destroy_all_objects();
}

int main(int argc, char **argv) {
    unsigned first, count;
    if (argc != 3 || sscanf(argv[1], "%u", &first) != 1 || sscanf(argv[2], "%u", &count) != 1) {
        fprintf(stderr, "usage: %s FIRST_SEED NUMBER_OF_SEEDS\n", argv[0]);
        return 2;
    }
    open_device();
    for (unsigned i = 0; i < count; i++)
        run_seed(first + i);
    return ibv_close_device(world.context) ? EXIT_FAILURE : EXIT_SUCCESS;
}
