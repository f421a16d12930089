// A quick checksum against accidents, such as a torn read. It is no defence against forgery.
#ifndef CHECKSUM_H
#define CHECKSUM_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t mix(uint64_t sum, uint64_t word) {
    sum = (sum ^ word) * 0x9e3779b97f4a7c15u;
    return sum ^ sum >> 32;
}

// Adds one piece to a sum, which starts at 0. The same pieces give the same sum on any byte order.
static inline uint64_t checksum(uint64_t sum, const void *data, size_t len) {
    const char *next = data;
    uint64_t word, tail = 0;
    for (size_t words = len / 8; words > 0; words--, next += 8) {
        memcpy(&word, next, 8);
        sum = mix(sum, le64toh(word));
    }
    memcpy(&tail, next, len % 8);
    return mix(mix(sum, le64toh(tail)), len);
}

#endif
