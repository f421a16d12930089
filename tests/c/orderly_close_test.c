// All that was sent before a close arrives, and then RDK_ECLOSED does, for good.
#include "harness.h"

static int messages;
static bool reads_late; // only after the client's close has returned

static void server(side *self) {
    rdk_conn *conn = join(self);
    char byte;
    if (reads_late)
        meet(self);
    for (int i = 0; i < messages; i++)
        RECV_PATTERN(conn, i * 31, i);
    CHECK_EQ(rdk_recv(conn, &byte, 1, PATIENCE), RDK_ECLOSED);
    CHECK_EQ(rdk_recv(conn, &byte, 1, 0), RDK_ECLOSED);
    CHECK_EQ(rdk_peek(conn, PATIENCE), RDK_ECLOSED);
    CHECK_EQ(rdk_send(conn, "x", 1, PATIENCE), RDK_ECLOSED);
    CHECK_EQ(rdk_close(conn), 0);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    for (int i = 0; i < messages; i++)
        SEND_PATTERN(conn, i * 31, i);
    CHECK_EQ(rdk_close(conn), 0);
    if (reads_late)
        meet(self);
}

// Neither waits for the other, so the closes cross.
static void last_words(side *self) {
    for (int i = 0; i < 20; i++) {
        rdk_conn *conn = join(self);
        SEND_PATTERN(conn, 20, i);
        RECV_PATTERN(conn, 20, i);
        CHECK_EQ(rdk_close(conn), 0);
    }
}

static void run(int count, bool late) {
    messages = count;
    reads_late = late;
    printf("%d messages, read %s\n", count, late ? "late" : "at once");
    // A plain connection made by hand has nothing that could carry a disconnect.
    run_pair(BY_LISTENER | ANY_WIRE | FLOODS, server, client);
    run_pair(BY_HAND | FRAMED, server, client);
}

void test(void) {
    run(0, false);
    run(8, true);
    run(300, false);
    run_pair(EVERY_WAY, last_words, last_words);
}
