// What kv_server and kv_client agree on. The table is an array of entries with linear probing. Keys are
// never removed, so a search ends at the first empty entry.
#ifndef KV_H
#define KV_H

#include "checksum.h"

#include <rdmakit.h>

#define KV_PORT "20890"

enum { KV_VERSION = 1, KV_ENTRIES = 4096, KV_MAX_KEY = 60, KV_MAX_VALUE = 4024 };

// The private data of the server's accept.
struct kv_welcome {
    uint8_t version;
    rdk_remote table;
};

// One place in the table, all zeros while it is empty. A put is a message with an entry's used bytes.
struct kv_entry {
    uint64_t checksum; // of the other used bytes; numbers are little-endian
    uint16_t key_len, value_len;
    char key[KV_MAX_KEY];
    char value[KV_MAX_VALUE];
};

// The one byte that answers a put.
enum kv_answer { KV_STORED, KV_FULL, KV_MALFORMED };

static inline size_t kv_used(const struct kv_entry *entry) {
    return offsetof(struct kv_entry, value) + le16toh(entry->value_len);
}

static inline uint64_t kv_checksum(const struct kv_entry *entry) {
    return htole64(
        checksum(0, (const char *)entry + sizeof entry->checksum, kv_used(entry) - sizeof entry->checksum));
}

// Whether it holds one whole put. A read is no snapshot: it can mix an old entry with a new one.
static inline bool kv_is_whole(const struct kv_entry *entry) {
    return entry->key_len != 0 && le16toh(entry->key_len) <= KV_MAX_KEY &&
           le16toh(entry->value_len) <= KV_MAX_VALUE && entry->checksum == kv_checksum(entry);
}

static inline bool kv_same_key(const struct kv_entry *a, const struct kv_entry *b) {
    return a->key_len == b->key_len && memcmp(a->key, b->key, le16toh(a->key_len)) == 0;
}

// The index at which a search for the entry's key looks after `misses` other keys.
static inline size_t kv_index(const struct kv_entry *entry, size_t misses) {
    return (checksum(0, entry->key, le16toh(entry->key_len)) + misses) % KV_ENTRIES;
}

#endif
