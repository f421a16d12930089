// A key-value store on one thread. Puts come as messages. Gets cost it nothing: clients read its table.
#include "example.h"
#include "kv.h"

static struct kv_entry *table;
static rdk_poller *poller;

static enum kv_answer store(const struct kv_entry *put, size_t len) {
    if (len < offsetof(struct kv_entry, value) || len != kv_used(put) || !kv_is_whole(put))
        return KV_MALFORMED;
    for (size_t misses = 0; misses < KV_ENTRIES; misses++) {
        struct kv_entry *entry = &table[kv_index(put, misses)];
        if (entry->key_len == 0 || kv_same_key(entry, put)) {
            memcpy(entry, put, len);
            return KV_STORED;
        }
    }
    return KV_FULL;
}

// Takes a put only when its answer has room, so a client that reads no answers holds up only itself.
static ssize_t answer_put(rdk_conn *conn) {
    void *answer;
    ssize_t result = rdk_reserve(conn, 1, &answer, 0);
    if (result < 0)
        return result == RDK_ETIMEDOUT ? rdk_poller_watch(poller, conn, RDK_EVENT_WRITABLE) : result;

    struct kv_entry put;
    ssize_t len = rdk_recv(conn, &put, sizeof put, 0);
    if (len < 0)
        return len;
    *(uint8_t *)answer = store(&put, len);
    return rdk_commit(conn, 1, 0);
}

static void handle(const rdk_event *event) {
    rdk_conn *conn = event->conn;
    if (event->events & RDK_EVENT_REQUEST) {
        int result = rdk_accept(event->listener, 0, &conn);
        if (result == 0)
            check(rdk_poller_add(poller, conn, NULL));
        else if (result != RDK_ETIMEDOUT)
            warnx("%s", rdk_last_error());
    } else if (event->events & RDK_EVENT_CLOSED) {
        (void)rdk_close(conn); // it can only say that a client that has gone missed an answer
    } else if (event->events & RDK_EVENT_WRITABLE) {
        check(rdk_poller_watch(poller, conn, RDK_EVENT_READABLE));
    } else if (event->events & RDK_EVENT_READABLE && answer_put(conn) < 0) {
        warnx("dropping a client: %s", rdk_last_error());
        check(rdk_close_start(conn));
    }
}

int main(int argc, char **argv) {
    const char *address = parse_address(argc, argv, KV_PORT, 0, 0, "[-p PORT]");

    rdk_domain *domain;
    rdk_region *region;
    check(rdk_domain_open(NULL, NULL, &domain));
    check(rdk_region_alloc(domain, KV_ENTRIES * sizeof *table, RDK_REMOTE_READ, &region));
    table = rdk_region_data(region);

    struct kv_welcome welcome = {KV_VERSION, rdk_region_remote(region)};
    rdk_options options = {
        .private_data = &welcome, .private_data_len = sizeof welcome, .max_message = sizeof *table};
    rdk_listener *listener;
    check(rdk_srq_create(domain, NULL, &options.srq));
    check(rdk_listen(address, &options, &listener));
    check(rdk_poller_create(NULL, &poller));
    check(rdk_poller_add_listener(poller, listener, NULL));

    for (;;) {
        rdk_event events[64];
        ssize_t count = check(rdk_poller_wait(poller, events, 64, RDK_FOREVER));
        for (ssize_t i = 0; i < count; i++)
            handle(&events[i]);
    }
}
