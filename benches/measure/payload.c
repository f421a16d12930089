#include "measure.h"

#include <stdlib.h>

// The period is prime, so a piece that lands a power of two away from its place shows.
enum { PERIOD = 251 };

void *new_buffer(size_t size) {
    void *buffer;
    if (posix_memalign(&buffer, PAGE, size + STAMP) != 0)
        fail("no memory for %zu bytes", size);
    return buffer;
}

void *new_payload(size_t size) {
    void *payload = new_buffer(size);
    fill_pattern(payload, size);
    return payload;
}

static uint8_t pattern_at(size_t offset) {
    return offset % PERIOD + 1;
}

void fill_pattern(void *payload, size_t size) {
    uint8_t *bytes = payload;
    for (size_t at = 0; at < size && at < PERIOD; at++)
        bytes[at] = pattern_at(at);
    for (size_t filled = PERIOD; filled < size; filled *= 2)
        memcpy(bytes + filled, bytes, filled < size - filled ? filled : size - filled);
}

void check_pattern(const void *payload, size_t size) {
    const uint8_t *bytes = payload;
    size_t at = STAMP;
    for (; at + STAMP < size && at < STAMP + PERIOD; at++)
        if (bytes[at] != pattern_at(at))
            fail("byte %zu of %zu arrived wrong", at, size);
    if (at + STAMP < size && memcmp(bytes + STAMP, bytes + at, size - STAMP - at) != 0)
        fail("a payload of %zu bytes arrived wrong", size);
}
