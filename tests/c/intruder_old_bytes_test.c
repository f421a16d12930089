// Padding, and buffers that served another peer, carry none of the bytes that were there before.
#include "broken_peer.h"
#include "sharing.h"

enum { SECRET = 0xee, LEN = 2000 };

static void expect_zeros(const uint8_t *bytes, size_t len) {
    for (size_t i = 0; i < len; i++)
        CHECK_EQ(bytes[i], 0);
}

// Leaves secrets in the domain's send buffers, and in memory that the allocators will hand out again.
static void spread_secrets(rdk_conn *conn) {
    void *space;
    CHECK_OK(rdk_reserve(conn, 16 * KIB, &space, PATIENCE));
    memset(space, SECRET, 16 * KIB);
    CHECK_OK(rdk_unreserve(conn));
    rdk_region *region = new_region(rdk_conn_domain(conn), NULL, 64 * KIB, 0);
    memset(rdk_region_data(region), SECRET, 64 * KIB);
    rdk_region_close(region);
}

static void leave_gaps(side *self) {
    CHECK_OK(rdk_domain_open(self->host, NULL, &self->options.domain));
    rdk_conn *other = join(self), *conn = join_raw(self);
    struct iovec batch[] = {{"a", 1}, {"", 0}, {"bcd", 3}};
    void *space;
    spread_secrets(other);
    CHECK_EQ(rdk_send_batch(conn, batch, COUNT(batch), PATIENCE), COUNT(batch));
    spread_secrets(other);
    CHECK_OK(rdk_reserve(conn, LEN, &space, PATIENCE));
    CHECK_OK(rdk_commit(conn, LEN, PATIENCE));
    spread_secrets(other);
    CHECK_OK(rdk_send(conn, "e", 1, PATIENCE));
    rdk_region *region = new_region(rdk_conn_domain(conn), NULL, 64 * KIB, RDK_REMOTE_READ);
    send_name(conn, region);
    meet(self);
    rdk_close(conn);
    rdk_region_close(region);
    rdk_domain_close(self->options.domain);
    part(self, other);
}

static void search_gaps(side *self) {
    static uint8_t bytes[64 * KIB];
    rdk_conn *other = join(self), *raw = join_raw(self);
    const uint8_t *payload = bytes + FRAME_HEADER;
    CHECK_EQ(rdk_recv(raw, bytes, sizeof bytes, PATIENCE), FRAME_HEADER + 24);
    CHECK_EQ(memcmp(payload, "\1\0\0\0\3\0\0\0a\0\0\0\0\0\0\0bcd\0\0\0\0", 24), 0);
    CHECK_EQ(rdk_recv(raw, bytes, sizeof bytes, PATIENCE), FRAME_HEADER + LEN);
    expect_zeros(payload, LEN);
    CHECK_EQ(rdk_recv(raw, bytes, sizeof bytes, PATIENCE), FRAME_HEADER + 1);
    rdk_remote remote;
    CHECK_EQ(rdk_recv(raw, bytes, sizeof bytes, PATIENCE), FRAME_HEADER + sizeof remote);
    memcpy(&remote, payload, sizeof remote);
    expect_zeros(remote.bytes + 30, 2); // what the 44 bits of the domain's id leave of their field
    CHECK_OK(rdk_read(raw, bytes, sizeof bytes, &remote, 0, PATIENCE));
    expect_zeros(bytes, sizeof bytes);
    meet(self);
    rdk_close(raw);
    part(self, other);
}

// Each end offers the most private data that it can, and then one byte, which the setup may pad.
static void shrink_private_data(side *self) {
    uint8_t secret[188];
    memset(secret, SECRET, sizeof secret);
    if (self->is_server)
        start_listening(self);
    for (int is_short = 0; is_short < 2; is_short++) {
        rdk_conn *conn;
        if (self->is_server) {
            rdk_request *request;
            CHECK_OK(rdk_next_request(self->listener, PATIENCE, &request));
            CHECK_OK(rdk_request_accept(request, secret, is_short ? 1 : sizeof secret, &conn));
        } else {
            self->options.private_data = secret;
            self->options.private_data_len = is_short ? 1 : 48;
            conn = join(self);
        }
        const void *data;
        size_t len = CHECK_OK(rdk_conn_private_data(conn, &data));
        if (is_short)
            expect_zeros((const uint8_t *)data + 1, len - 1);
        part(self, conn);
    }
}

// A read that is refused hands over nothing of what earlier reads left in the library's buffers.
static void read_after_secret(side *self) {
    static uint8_t bytes[LEN];
    rdk_conn *conn = join(self);
    rdk_region *region = new_region(rdk_conn_domain(conn), NULL, LEN, RDK_REMOTE_READ);
    memset(rdk_region_data(region), SECRET, LEN);
    send_name(conn, region);
    rdk_remote remote = receive_name(conn), nowhere = rdk_remote_make(4096, LEN, 0);
    if (!self->is_server) {
        CHECK_OK(rdk_read(conn, bytes, LEN, &remote, 0, PATIENCE));
        memset(bytes, 0, LEN);
        CHECK(rdk_read(conn, bytes, LEN, &nowhere, 0, PATIENCE) < 0);
        expect_zeros(bytes, LEN);
    }
    meet(self);
    rdk_close(conn);
    rdk_region_close(region);
}

void test(void) {
    run_pair(BY_LISTENER | ANY_WIRE, shrink_private_data, shrink_private_data);
    run_pair(BY_CM | FRAMED, read_after_secret, read_after_secret);
    run_pair(BY_HAND | FRAMED, leave_gaps, search_gaps);
}
