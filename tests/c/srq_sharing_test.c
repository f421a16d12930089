// Connections share one domain and one small SRQ. Each gets its own messages, all reach the same region,
// and every buffer comes back, also from peers that die with messages unread.
#include "serving.h"

enum { CLIENTS = 3, ROUNDS = 6, BURST = 3 };

static void server(side *self) {
    rdk_domain *domain = share_receives(self, tiny_srq_depth(CLIENTS));
    CHECK_EQ(rdk_srq_available(self->options.srq), tiny_srq_depth(CLIENTS));
    rdk_region *region = offer_region(self, domain, sizeof(uint64_t));
    rdk_poller *poller = poller_of(NULL);
    for (int i = 0; i < CLIENTS; i++)
        CHECK_OK(rdk_poller_add(poller, join(self), NULL));

    // Their connections keep both alive.
    rdk_domain_close(domain);
    rdk_srq_close(self->options.srq);
    echo_until_closed(poller, CLIENTS);
    CHECK_EQ(*(uint64_t *)rdk_region_data(region), on_iwarp() ? 1 : CLIENTS * ROUNDS);
    rdk_region_close(region);
    rdk_poller_close(poller);
}

static void client(side *self) {
    rdk_remote counter = hear_region(self);
    rdk_conn *conn = join(self);
    size_t step = self->way & PLAIN ? 3000 : 8000;
    for (int round = 0; round < ROUNDS; round++) {
        int seed = (self->index * ROUNDS + round) * BURST;
        for (int i = 0; i < BURST; i++)
            SEND_PATTERN(conn, round * step + i, seed + i);
        for (int i = 0; i < BURST; i++)
            RECV_PATTERN(conn, round * step + i, seed + i);
        CHECK_OK(on_iwarp() ? rdk_write(conn, &(uint64_t){1}, sizeof(uint64_t), &counter, 0, PATIENCE)
                            : rdk_fetch_add(conn, &counter, 0, 1, NULL, PATIENCE));
    }
    CHECK_OK(rdk_close(conn));
}

static void bereaved_server(side *self) {
    share_receives(self, tiny_srq_depth(CLIENTS));
    rdk_conn *conns[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        conns[i] = join(self);
        CHECK_OK(rdk_borrow(conns[i], &(struct iovec){0}, 1, PATIENCE));
    }
    meet(self);
    for (int i = 0; i < CLIENTS; i++)
        (void)rdk_close(conns[i]);
    CHECK_EQ(rdk_srq_available(self->options.srq), tiny_srq_depth(CLIENTS));
}

static void dying_client(side *self) {
    rdk_conn *conn = join(self);
    SEND_PATTERN(conn, 1000, 0);
    meet(self);
    for (int i = 0; i < tiny_srq_depth(CLIENTS); i++)
        (void)rdk_send(conn, "unread", 6, 0);
    crash();
}

void test(void) {
    run_group(BY_CM | ANY_WIRE | FLOODS, server, client, CLIENTS);
    run_group(BY_TCP | FRAMED, server, client, CLIENTS);
    run_group(BY_CM | ANY_WIRE | FLOODS, bereaved_server, dying_client, CLIENTS);
}
