// Talks to kv_server: a word KEY=VALUE is a put, and a word KEY prints its value.
#include "example.h"
#include "kv.h"

#include <time.h>

enum { TIMEOUT_MS = 30000 };

static rdk_conn *conn;
static struct kv_welcome welcome;

static void put(struct kv_entry *entry, const char *value) {
    size_t len = strlen(value);
    if (len > KV_MAX_VALUE)
        errx(1, "a value has at most %d bytes", KV_MAX_VALUE);
    memcpy(entry->value, value, len);
    entry->value_len = htole16(len);
    entry->checksum = kv_checksum(entry);

    uint8_t answer = KV_MALFORMED;
    check(rdk_send(conn, entry, kv_used(entry), TIMEOUT_MS));
    check(rdk_recv(conn, &answer, 1, TIMEOUT_MS));
    if (answer != KV_STORED)
        errx(1, answer == KV_FULL ? "the table is full" : "the server did not understand the put");
}

// Reads an entry, again if a put was changing it. Returns false if it is empty.
static bool fetch(size_t index, struct kv_entry *entry) {
    for (time_t deadline = time(NULL) + TIMEOUT_MS / 1000; time(NULL) < deadline;) {
        check(rdk_read(conn, entry, sizeof *entry, &welcome.table, index * sizeof *entry, TIMEOUT_MS));
        if (kv_is_whole(entry))
            return true;
        if (entry->checksum == 0 && entry->key_len == 0)
            return false;
    }
    errx(1, "entry %zu stays torn", index);
}

static void get(const struct kv_entry *wanted) {
    struct kv_entry entry;
    for (size_t misses = 0; misses < KV_ENTRIES && fetch(kv_index(wanted, misses), &entry); misses++) {
        if (kv_same_key(&entry, wanted)) {
            printf("%.*s\n", le16toh(entry.value_len), entry.value);
            return;
        }
    }
    errx(1, "no such key: %.*s", le16toh(wanted->key_len), wanted->key);
}

int main(int argc, char **argv) {
    const char *address = parse_address(argc, argv, KV_PORT, 2, argc, "HOST [-p PORT] KEY[=VALUE]...");
    check(rdk_connect(address, NULL, &conn));

    const void *data;
    if (check(rdk_conn_private_data(conn, &data)) != sizeof welcome || *(const uint8_t *)data != KV_VERSION)
        errx(1, "%s is no kv_server of version %d", address, KV_VERSION);
    memcpy(&welcome, data, sizeof welcome);

    for (char **word = &argv[optind + 1]; *word; word++) {
        size_t key_len = strcspn(*word, "=");
        if (key_len == 0 || key_len > KV_MAX_KEY)
            errx(1, "a key has from 1 to %d bytes", KV_MAX_KEY);
        struct kv_entry entry = {.key_len = htole16(key_len)};
        memcpy(entry.key, *word, key_len);
        if ((*word)[key_len] == '=')
            put(&entry, *word + key_len + 1);
        else
            get(&entry);
    }
    check(rdk_close(conn));
    if (fflush(stdout) != 0 || ferror(stdout))
        err(1, "cannot print the values");
}
