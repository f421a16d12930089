// A message is built in reserved space, and sent by a commit, in whole or in part, or not at all.
#include "serving.h"

enum { ROUNDS = 100 };

static void *reserve(rdk_conn *conn, size_t len) {
    void *space;
    CHECK_OK(rdk_reserve(conn, len, &space, PATIENCE));
    CHECK_EQ((uintptr_t)space % 8, 0);
    for (size_t i = 0; i < len; i++)
        CHECK_EQ(((char *)space)[i], 0);
    return space;
}

static void sender(side *self) {
    rdk_conn *conn = join(self);
    size_t most = info_of(conn).buffer_size;
    void *space;
    CHECK_EQ(rdk_reserve(conn, most + 1, &space, 0), RDK_EMSGSIZE);
    CHECK_FAILS(rdk_commit(conn, 0, 0), RDK_EINVAL, "reserv");

    fill_pattern(reserve(conn, 100), 100, 1);
    CHECK_FAILS(rdk_reserve(conn, 1, &space, 0), RDK_EINVAL, "reserv");
    CHECK_OK(rdk_unreserve(conn));
    reserve(conn, 100);
    CHECK_FAILS(rdk_commit(conn, 101, 0), RDK_EINVAL, "101");

    // A message takes its place in line when it is committed.
    fill_pattern(reserve(conn, 100), 100, 3);
    SEND_PATTERN(conn, 5000, 2);
    CHECK_OK(rdk_commit(conn, 100, PATIENCE));

    for (int i = 0; i <= ROUNDS; i++) {
        fill_pattern(reserve(conn, most), most, i);
        CHECK_OK(rdk_commit(conn, most * i / ROUNDS, 0));
    }
    CHECK_OK(rdk_flush(conn, PATIENCE));
    meet(self);

    int sent = 0, result;
    while ((result = rdk_reserve(conn, most, &space, 0)) == 0) {
        fill_pattern(space, most, sent++);
        CHECK_OK(rdk_commit(conn, most, 0));
    }
    CHECK_EQ(result, RDK_ETIMEDOUT);
    tell(self, &sent, sizeof sent);
    reserve(conn, most);
    CHECK_OK(rdk_close(conn));
}

static void receiver(side *self) {
    rdk_conn *conn = join(self);
    size_t most = info_of(conn).buffer_size;
    RECV_PATTERN(conn, 5000, 2);
    RECV_PATTERN(conn, 100, 3);
    for (int i = 0; i <= ROUNDS; i++)
        RECV_PATTERN(conn, most * i / ROUNDS, i);
    meet(self);

    int sent;
    hear(self, &sent, sizeof sent);
    for (int i = 0; i < sent; i++)
        RECV_PATTERN(conn, most, i);
    close_after_peer(conn);
}

void test(void) {
    run_pair(BY_CM | ANY_WIRE | FLOODS, sender, receiver);
}
