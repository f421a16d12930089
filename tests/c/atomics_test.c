// Atomics give the old number, need alignment, and lose no update among clients that share a domain.
#include "sharing.h"

enum { CLIENTS = 3, ROUNDS = 200 };

static bool allocated;

static void server(side *self) {
    static uint64_t own[2 + CLIENTS];
    rdk_conn *conns[CLIENTS];
    CHECK_OK(rdk_domain_open(self->host, NULL, &self->options.domain));
    rdk_region *region = new_region(self->options.domain, allocated ? NULL : own, sizeof own, all_rights());
    for (int i = 0; i < CLIENTS; i++) {
        conns[i] = join(self);
        send_name(conns[i], region);
    }
    for (int i = 0; i < CLIENTS; i++)
        RECV_PATTERN(conns[i], 0, 0);

    const uint64_t *numbers = rdk_region_data(region);
    CHECK_EQ(numbers[0], 3 * CLIENTS * ROUNDS);
    CHECK_EQ(numbers[1], CLIENTS * ROUNDS);
    for (int i = 0; i < CLIENTS; i++)
        CHECK_EQ(numbers[2 + i], 0x0102030405060707);
    meet(self);
    for (int i = 0; i < CLIENTS; i++)
        CHECK_OK(rdk_close(conns[i]));
    rdk_region_close(region);
    rdk_domain_close(self->options.domain);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    rdk_remote at = receive_name(conn);
    uint64_t mine = 8 * (2 + self->index), old = 99;

    CHECK_FAILS(rdk_fetch_add(conn, &at, 4, 1, &old, PATIENCE), RDK_EINVAL, "8");
    CHECK_FAILS(rdk_compare_swap(conn, &at, 1, 0, 1, &old, PATIENCE), RDK_EINVAL, "8");
    CHECK_EQ(old, 99);
    CHECK_OK(rdk_compare_swap(conn, &at, mine, 0, 0x0102030405060708, &old, PATIENCE));
    CHECK_EQ(old, 0);
    CHECK_OK(rdk_compare_swap(conn, &at, mine, 0, 5, &old, PATIENCE));
    CHECK_EQ(old, 0x0102030405060708);
    CHECK_OK(rdk_fetch_add(conn, &at, mine, UINT64_MAX, &old, PATIENCE));
    CHECK_EQ(old, 0x0102030405060708);

    uint64_t guess = 0;
    for (int done = 0; done < ROUNDS;) {
        CHECK_OK(rdk_compare_swap(conn, &at, 8, guess, guess + 1, &old, PATIENCE));
        if (old == guess) {
            CHECK_OK(rdk_fetch_add(conn, &at, 0, 3, NULL, PATIENCE));
            done++;
            old++;
        }
        guess = old;
    }
    SEND_PATTERN(conn, 0, 0);
    part(self, conn);
}

void test(void) {
    skip_on_iwarp("atomics");
    run_group(ANY_SETUP | FRAMED, server, client, CLIENTS);
    allocated = true;
    run_group(BY_CM | ANY_WIRE, server, client, CLIENTS);
}
