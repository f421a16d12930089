// A peer that breaks the framing loses its own connection, after its good messages, and nobody else's. The
// length that it announces allocates nothing.
#include "broken_peer.h"

#include <sys/resource.h>

static const struct {
    unsigned kind, credits;
    uint64_t value;
    size_t len;
    const char *cause;
} violations[] = {
    {0, 0, 0, 0, "no known kind"},
    {MORE, 0, 0, 64, "continues no message"},
    {MESSAGE, 0, 10, 11, "longer than its message"},
    {MESSAGE, 0, 1000, 1, "cut too fine"},
    {MESSAGE, 0, (UINT64_C(8) << 30) + 1, 64, "above the limit"},
    {MESSAGE, 1, 0, 0, "credits"},
    {CREDIT, 65535, 0, 0, "credits"},
    {BATCH, 0, 0, 8, "impossible count"},
    {BATCH, 0, UINT64_C(1) << 43, 8, "impossible count"},
    {BATCH, 0, 1, 16, "do not add up"},
    {HELLO, 0, 0, 24, "second hello"},
};

static const uint8_t zeros[2048];

static long peak_kib(void) {
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_maxrss;
}

static void server(side *self) {
    char buffer[16];
    rdk_conn *bystander = join(self);
    for (size_t i = 0; i < COUNT(violations); i++) {
        rdk_conn *conn = join_raw(self);
        meet(self);
        CHECK_EQ(rdk_recv(conn, buffer, sizeof buffer, PATIENCE), 4);
        CHECK_FAILS(rdk_recv(conn, buffer, sizeof buffer, PATIENCE), RDK_ELOST, violations[i].cause);
        rdk_close(conn);
        meet(self);
        RECV_PATTERN(bystander, 100, i);
    }

    rdk_conn *conn = join_raw(self);
    long before = peak_kib();
    for (ssize_t len; (len = rdk_peek(conn, 10)) != 4;)
        CHECK_EQ(len, RDK_ETIMEDOUT);
    CHECK(peak_kib() - before < 64 * 1024);
    meet(self);
    rdk_close(conn);
    part(self, bystander);
}

static void client(side *self) {
    rdk_conn *bystander = join(self);
    for (size_t i = 0; i < COUNT(violations); i++) {
        rdk_conn *raw = join_raw(self);
        CHECK_OK(send_frame(raw, frame_header(MESSAGE, 0, 4), "good", 4));
        uint64_t header = frame_header(violations[i].kind, violations[i].credits, violations[i].value);
        CHECK_OK(send_frame(raw, header, zeros, violations[i].len));
        CHECK_OK(rdk_flush(raw, PATIENCE));
        meet(self);
        meet(self);
        rdk_close(raw);
        SEND_PATTERN(bystander, 100, i);
    }

    // 8 GiB are announced, and given up after more than a window's worth, which the server has to keep.
    rdk_conn *raw = join_raw(self);
    uint64_t credits = 32, header;
    for (int i = 0; i <= 100; i++, credits--) {
        while (credits == 0) {
            CHECK_EQ(rdk_recv(raw, &header, sizeof header, PATIENCE), sizeof header);
            credits += le64toh(header) >> 4 & 0xffff;
        }
        if (i < 100)
            CHECK_OK(
                send_frame(raw, frame_header(i ? MORE : MESSAGE, 0, UINT64_C(8) << 30), zeros, sizeof zeros));
        else
            CHECK_OK(send_frame(raw, frame_header(MESSAGE, 0, 4), "good", 4));
    }
    meet(self);
    rdk_close(raw);
    part(self, bystander);
}

void test(void) {
    run_pair(BY_HAND | FRAMED, server, client);
}
