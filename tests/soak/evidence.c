// Dice, checksums, and which failures are allowed.
#include "soak.h"

bool is_slow(void) {
    return on_real_device() || getenv("RDMAKIT_TEST_CHECKER");
}

static uint64_t mix(uint64_t word) {
    word = (word ^ word >> 31) * 0xd6e8feb86659fd93u;
    return word ^ word >> 32;
}

uint32_t roll(uint64_t *dice, uint32_t bound) {
    *dice += 0x9e3779b97f4a7c15u;
    return (uint32_t)((mix(mix(*dice)) >> 32) * bound >> 32);
}

int roll_timeout(uint64_t *dice) {
    return roll(dice, 8) ? PATIENCE : (int)roll(dice, 2);
}

static uint64_t checksum(const uint8_t *message, size_t len, const talk *talk, const end *from,
                         uint32_t number) {
    uint64_t sum = mix(talk->seed + (from - talk->ends)) ^ mix((uint64_t)number << 32 | len);
    uint64_t weighted = 0, word;
    size_t at = sizeof word;
    for (; at + sizeof word <= len; at += sizeof word) {
        memcpy(&word, message + at, sizeof word);
        weighted += sum += word;
    }
    for (; at < len; at++)
        weighted += sum += message[at];
    return mix(sum) + mix(~weighted);
}

void seal(void *message, size_t len, const speaker *sender, uint32_t number) {
    uint64_t sum = checksum(message, len, sender->talk, sender->self, number);
    memcpy(message, &sum, len < sizeof sum ? len : sizeof sum);
}

bool is_sealed(const void *message, size_t len, const speaker *receiver, uint32_t number) {
    uint64_t sum = checksum(message, len, receiver->talk, receiver->peer, number);
    return memcmp(message, &sum, len < sizeof sum ? len : sizeof sum) == 0;
}

static bool is_mistreated(unsigned id) {
    return book->lives[id].faulty || book->lives[id].doomed;
}

void require_excuse(const talk *talk, const char *call, ssize_t code) {
    unsigned acceptor = talk->ends[ACCEPTOR].life;
    bool excused =
        is_mistreated(talk->ends[CONNECTOR].life) || is_mistreated(acceptor ? acceptor : talk->dialled);
    // No death or fault makes a peer speak another wire or version.
    if (!excused || code == RDK_EINTERNAL || code == RDK_EPROTO)
        fail_at(HERE(call), "failed with %zd (%s) for no reason, in conversation %td", code,
                rdk_strerror((int)code), talk - book->talks);
}

void require_end(const speaker *who, const char *call, ssize_t code) {
    if (code == RDK_ECLOSED && !who->talk->plain && !who->peer->closing)
        fail_at(HERE(call), "reports an orderly close that the peer never began");
    if (code == RDK_ETIMEDOUT)
        fail_at(HERE(call), "hung in conversation %td", who->talk - book->talks);
    if (code != RDK_ECLOSED || !who->peer->closing)
        require_excuse(who->talk, call, code);
}
