// One call borrows many messages, which stay as they are while more arrive, until they are released.
#include "serving.h"

enum { FIRST = 10, TOTAL = 200 };

static size_t len_of(const side *self, int i) {
    return self->way & FRAMED && i % 50 == 49 ? 100 * KIB + 1 : (size_t)i * 37;
}

static void check_loan(side *self, const struct iovec *messages, ssize_t count, int first) {
    for (int i = 0; i < count; i++) {
        CHECK_EQ(messages[i].iov_len, len_of(self, first + i));
        CHECK_EQ((uintptr_t)messages[i].iov_base % 8, 0);
        CHECK_PATTERN(messages[i].iov_base, messages[i].iov_len, first + i);
    }
}

static void borrower(side *self) {
    rdk_conn *conn = join(self);
    struct iovec messages[16];
    CHECK_EQ(rdk_borrow(conn, messages, COUNT(messages), 0), RDK_ETIMEDOUT);
    meet(self);

    meet(self);
    ssize_t count = CHECK_OK(rdk_borrow(conn, messages, COUNT(messages), PATIENCE));
    CHECK(count > 1 && count <= FIRST);
    CHECK_EQ(rdk_borrow(conn, &(struct iovec){0}, 1, 0), RDK_EINVAL);
    meet(self);
    int next = (int)count;
    for (; next < TOTAL / 2; next++)
        RECV_PATTERN(conn, len_of(self, next), next);
    check_loan(self, messages, count, 0);
    CHECK_OK(rdk_release(conn));

    for (; next < TOTAL; next += count) {
        count = CHECK_OK(rdk_borrow(conn, messages, COUNT(messages), PATIENCE));
        check_loan(self, messages, count, next);
        CHECK_OK(rdk_release(conn));
    }
    CHECK_EQ(rdk_borrow(conn, messages, 1, PATIENCE), RDK_ECLOSED);
    CHECK_OK(rdk_close(conn));
}

static void borrower_on_srq(side *self) {
    share_receives(self, on_iwarp() ? 128 : 32); // there a window is an eighth of the queue
    borrower(self);
}

static void sender(side *self) {
    rdk_conn *conn = join(self);
    meet(self);
    for (int i = 0; i < TOTAL; i++) {
        if (i == FIRST) {
            CHECK_OK(rdk_flush(conn, PATIENCE));
            meet(self);
            meet(self);
        }
        SEND_PATTERN(conn, len_of(self, i), i);
    }
    CHECK_OK(rdk_close(conn));
}

void test(void) {
    run_pair(BY_CM | ANY_WIRE | FLOODS, borrower, sender);
    run_pair(BY_CM | ANY_WIRE | FLOODS, borrower_on_srq, sender);
}
