// kv_client takes no value from a server that is held up in the middle of a put.
#include "../../c_examples/kv.h"
#include "serving.h"

static struct kv_entry entry_of(const char *value) {
    struct kv_entry entry = {.key_len = htole16(1), .key = "k", .value_len = htole16(strlen(value))};
    strcpy(entry.value, value);
    entry.checksum = kv_checksum(&entry);
    return entry;
}

static void server(side *self) {
    rdk_region *region;
    CHECK_OK(rdk_domain_open(self->host, NULL, &self->options.domain));
    CHECK_OK(rdk_region_alloc(self->options.domain, KV_ENTRIES * sizeof(struct kv_entry), RDK_REMOTE_READ,
                              &region));
    struct kv_entry old = entry_of("old old old"), new = entry_of("new new new");
    struct kv_entry *stored = (struct kv_entry *)rdk_region_data(region) + kv_index(&old, 0);
    *stored = old;
    memcpy(stored, &new, offsetof(struct kv_entry, value) + 4);

    struct kv_welcome welcome = {KV_VERSION, rdk_region_remote(region)};
    self->options.private_data = &welcome;
    self->options.private_data_len = sizeof welcome;
    rdk_conn *conn = join(self);
    CHECK_EQ(rdk_peek(conn, 300), RDK_ETIMEDOUT);
    *stored = new;
    close_after_peer(conn);
    rdk_region_close(region);
    rdk_domain_close(self->options.domain);
}

static void client(side *self) {
    char command[200], value[32];
    server_address(self);
    snprintf(command, sizeof command, "\"${RDMAKIT_TEST_EXAMPLES:-build/c_examples}/kv_client\" %s -p %d k",
             self->host, self->port);
    FILE *output = popen(command, "r");
    CHECK(output && fgets(value, sizeof value, output));
    CHECK_CONTAINS(value, "new new new");
    CHECK_EQ(pclose(output), 0);
}

void test(void) {
    run_pair(BY_CM | FRAMED, server, client);
}
