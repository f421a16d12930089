// A receiver gives back the memory of a message that its sender gave up, and of a backlog that it has read.
#include "serving.h"

#include <sys/mman.h>

enum { HELD = 16 << 20, SLACK = HELD / 4, FRAME = 16 * 1024, SMALL = 4000 };

static long resident_bytes(void) {
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    long kib = -1;
    for (char line[256]; fgets(line, sizeof line, status);)
        sscanf(line, "RssAnon: %ld", &kib);
    fclose(status);
    return CHECK_OK(kib) * KIB;
}

static void gatherer(side *self) {
    rdk_conn *conn = join(self);
    long before = resident_bytes();
    while (resident_bytes() - before < HELD)
        CHECK_EQ(rdk_peek(conn, 0), RDK_ETIMEDOUT);
    // The sender now runs out of time, and sends nothing more.
    meet(self);
    for (int64_t deadline = now_ms() + PATIENCE / 4; resident_bytes() - before > SLACK;) {
        CHECK(now_ms() < deadline);
        CHECK_EQ(rdk_peek(conn, 1), RDK_ETIMEDOUT);
    }
    meet(self);
    RECV_PATTERN(conn, SMALL, 1);
    part(self, conn);
}

// A send that a slow machine cuts short too early is tried again, with twice the time.
static void quitter(side *self) {
    rdk_conn *conn = join(self);
    size_t endless = 1024 * MIB;
    void *zeros = mmap(NULL, endless, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(zeros != MAP_FAILED);
    for (int timeout = 200; !has_news(self); timeout *= 2)
        CHECK_EQ(rdk_send(conn, zeros, endless, timeout), RDK_ETIMEDOUT);
    meet(self);
    meet(self);
    SEND_PATTERN(conn, SMALL, 1);
    part(self, conn);
}

// A blocked send keeps receiving, which builds the backlog.
static void hoarder(side *self) {
    rdk_conn *conn = join(self);
    static const char frame[FRAME];
    long before = resident_bytes();
    while (!has_news(self)) {
        int result = rdk_send(conn, frame, sizeof frame, 1);
        CHECK(result == 0 || result == RDK_ETIMEDOUT);
    }
    CHECK(resident_bytes() - before > HELD - SLACK);
    // The last messages stay, so that a heap could not shrink from its top.
    for (int i = 0; i < HELD / SMALL - 200; i++)
        RECV_PATTERN(conn, SMALL, i);
    CHECK(resident_bytes() - before < SLACK);
    meet(self);
    part(self, conn);
}

static void flooder(side *self) {
    self->options.backlog_limit = 1;
    rdk_conn *conn = join(self);
    for (int i = 0; i < HELD / SMALL; i++)
        SEND_PATTERN(conn, SMALL, i);
    meet(self);
    part(self, conn);
}

void test(void) {
    if (getenv("RDMAKIT_TEST_CHECKER"))
        skip("a memory checker keeps freed memory");
    run_pair(BY_CM | FRAMED, quitter, gatherer);
    run_pair(BY_CM | FRAMED, hoarder, flooder);
}
