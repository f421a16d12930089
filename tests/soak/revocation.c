// A conversation in which one end closes a region while the other reads and writes it, and may be stopped or
// killed in the middle of that. Once the close has returned, nothing touches the memory.
#include "soak.h"

enum { POISON = 0xa5 };

// The region has a half that is only read, and one that is only written.
static size_t half(void) {
    return is_slow() ? 64 * KIB : MIB;
}

static bool has_left(const end *peer) {
    return peer->done || book->lives[peer->life].doomed;
}

static bool is_poison(const uint8_t *bytes) {
    return bytes[0] == POISON && memcmp(bytes, bytes + 1, 2 * half() - 1) == 0;
}

// Gives the supervisor a moment to seize the peer, and if it does, waits until that is stopped.
static void offer_peer(speaker *who) {
    talk *talk = who->talk;
    while (talk->stage == UNTOUCHED && !has_left(who->peer))
        sleep_ms(1);
    book->in_use = (unsigned)(talk - book->talks) + 1;
    sleep_ms((int)roll(&who->dice, 4));
    if (atomic_compare_exchange_strong(&talk->stage, &(int){IN_USE}, REVOKING))
        return;
    while (talk->stage == SEIZED)
        sleep_ms(1);
}

void own_and_revoke(speaker *who) {
    rdk_domain *domain = rdk_conn_domain(who->conn);
    const unsigned rights = RDK_REMOTE_READ | RDK_REMOTE_WRITE;
    uint8_t *heap = roll(&who->dice, 2) ? new_pattern(2 * half(), who->talk->seed) : NULL, *bytes = heap;
    rdk_region *region = NULL;
    int code = heap ? rdk_region_register(domain, heap, 2 * half(), rights, &region)
                    : rdk_region_alloc(domain, 2 * half(), rights, &region);
    if (code == 0) {
        if (!heap)
            fill_pattern(rdk_region_data(region), half(), who->talk->seed);
        who->self->region = rdk_region_remote(region);
        who->self->has_region = true;
        offer_peer(who);
        who->self->closing = true;
        rdk_region_close(region);
        who->talk->stage = REVOKED;
        book->revocations++;
        // The next region is likely to get the pages of an allocated one.
        region = NULL;
        if (!heap && (code = rdk_region_alloc(domain, 2 * half(), rights, &region)) == 0)
            bytes = rdk_region_data(region);
    }
    if (code == 0) {
        memset(bytes, POISON, 2 * half());
        while (!has_left(who->peer))
            sleep_ms(1);
        CHECK(is_poison(bytes));
    } else {
        require_excuse(who->talk, "making a region", code);
    }
    rdk_region_close(region);
    free(heap);
}

void use_until_revoked(speaker *who) {
    talk *talk = who->talk;
    const rdk_remote *remote = &who->peer->region;
    // The acceptor is the owner, and may never get the connection.
    while (!who->peer->has_region && !who->peer->done && !book->lives[talk->dialled].doomed)
        if (rdk_peek(who->conn, 1) != RDK_ETIMEDOUT)
            break;
    uint8_t *buffer = new_pattern(half(), 0);
    for (bool goes_on = who->peer->has_region; goes_on;) {
        bool was_revoked = talk->stage == REVOKED;
        int code = rdk_write(who->conn, buffer, half(), remote, half(), PATIENCE);
        // On iWARP only a read tells.
        CHECK(code < 0 || !was_revoked || on_iwarp());
        memset(buffer, 0, half());
        if (code == 0 && (code = rdk_read(who->conn, buffer, half(), remote, 0, PATIENCE)) == 0) {
            CHECK(!was_revoked);
            CHECK_PATTERN(buffer, half(), talk->seed);
            atomic_compare_exchange_strong(&talk->stage, &(int){UNTOUCHED}, IN_USE);
        }
        if (code == RDK_ETIMEDOUT || (code < 0 && !who->peer->closing))
            require_end(who, "a transfer", code);
        goes_on = code == 0;
    }
    free(buffer);
}
