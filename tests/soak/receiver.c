// The receiving half of a conversation: every way to receive, and the checks on each message.
#include "soak.h"

static void take(speaker *who, const void *message, size_t len) {
    uint32_t number = who->self->received;
    if (!is_sealed(message, len, who, number))
        fail_at(HERE("a message"), "of %zu bytes is not number %u of conversation %td", len, number,
                who->talk - book->talks);
    if (who->peer->mail_due == number + 1) {
        CHECK_PATTERN(who->mailbox, who->peer->mail_len, number + 1);
        who->peer->mail_due = 0;
    }
    who->self->received = number + 1;
    atomic_fetch_add_explicit(&book->messages, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&book->bytes, len, memory_order_relaxed);
}

static ssize_t borrow(speaker *who, int timeout) {
    struct iovec loan[16];
    ssize_t count = rdk_borrow(who->conn, loan, 1 + roll(&who->dice, COUNT(loan)), timeout);
    for (ssize_t i = 0; i < count; i++)
        take(who, loan[i].iov_base, loan[i].iov_len);
    return count < 0 ? count : rdk_release(who->conn);
}

static ssize_t receive(speaker *who, uint8_t *buffer, int timeout) {
    uint32_t luck = roll(&who->dice, 16);
    if (luck == 0)
        return borrow(who, timeout);
    ssize_t room = luck == 1 ? rdk_peek(who->conn, timeout) : (ssize_t)LARGEST_MESSAGE;
    if (room < 0)
        return room;
    ssize_t len = rdk_recv(who->conn, buffer, room, timeout);
    if (luck == 1)
        CHECK_EQ(len, room);
    if (len >= 0)
        take(who, buffer, len);
    else
        buffer[roll(&who->dice, 64)]++; // The library may not count on what it left here.
    return len;
}

void receive_all(speaker *who) {
    uint8_t *buffer = calloc(1, LARGEST_MESSAGE);
    CHECK(buffer);
    rdk_poller *poller = NULL;
    if (roll(&who->dice, 4) == 0) {
        CHECK_OK(rdk_poller_create(NULL, &poller));
        CHECK_OK(rdk_poller_add(poller, who->conn, NULL));
        CHECK_OK(rdk_poller_watch(poller, who->conn, RDK_EVENT_READABLE));
    }
    while (who->self->received < who->self->wanted) {
        int timeout = poller ? 0 : roll_timeout(&who->dice);
        ssize_t code = receive(who, buffer, timeout);
        if (code == RDK_ETIMEDOUT && poller) {
            CHECK_EQ(rdk_poller_wait(poller, &(rdk_event){0}, 1, PATIENCE), 1);
        } else if (code == RDK_ETIMEDOUT && timeout != PATIENCE) {
            book->timeouts++;
        } else if (code < 0) {
            require_end(who, "receiving", code);
            who->self->verdict = (int)code;
            break;
        }
    }
    rdk_poller_close(poller);
    free(buffer);
}
