// The sending half of a conversation: every way to send, with reads, writes and atomics between.
#include "soak.h"

#include <pthread.h>

enum { BATCH = 24 };

typedef struct sender {
    speaker *who;
    rdk_info info;
    uint64_t additions;
    uint8_t message[LARGEST_MESSAGE], readback[AREA];
} sender;

// Each message is cut from this at a new place, so one that timed out differs from its replacement.
static uint8_t noise[2 * LARGEST_MESSAGE];

static void make_noise(void) {
    fill_pattern(noise, sizeof noise, book->seed);
}

static size_t roll_size(sender *self, size_t most) {
    uint32_t luck = roll(&self->who->dice, 4096);
    size_t limit = luck == 0 ? LARGEST_MESSAGE : luck < 24 ? 40 * KIB : luck < 300 ? 2 * KIB : 100;
    return roll(&self->who->dice, 1 + (limit < most ? limit : most));
}

static size_t largest(const sender *self) {
    return self->info.plain ? self->info.buffer_size : LARGEST_MESSAGE;
}

// Builds the message that comes `ahead` places after the next, and allows it to arrive.
static void compose(sender *self, void *message, size_t len, uint32_t ahead) {
    speaker *who = self->who;
    memcpy(message, noise + roll(&who->dice, LARGEST_MESSAGE), len);
    seal(message, len, who, who->self->sent + ahead);
    who->self->offered = who->self->sent + ahead + 1;
}

// Books a call that sent `count` messages or failed, and gives the code that ends the sending, or 0.
static int settle(sender *self, ssize_t count, int timeout) {
    end *own = self->who->self;
    bool gave_up = (count == RDK_ETIMEDOUT && timeout != PATIENCE) || (count == RDK_EMSGSIZE && timeout == 0);
    if (count < 0 && !gave_up)
        return (int)count;
    if (gave_up)
        book->timeouts++;
    else
        own->sent += count;
    // A batch that the connection's end cut short says nothing about its rest.
    if (gave_up)
        own->offered = own->sent;
    return 0;
}

static int send_one(sender *self) {
    size_t len = roll_size(self, largest(self));
    int timeout = roll_timeout(&self->who->dice);
    compose(self, self->message, len, 0);
    int code = rdk_send(self->who->conn, self->message, len, timeout);
    return settle(self, code < 0 ? code : 1, timeout);
}

static int send_batch(sender *self) {
    speaker *who = self->who;
    struct iovec batch[BATCH];
    uint32_t left = who->self->quota - who->self->sent;
    uint32_t count = 1 + roll(&who->dice, left < BATCH ? left : BATCH);
    size_t room = sizeof self->message / BATCH;
    for (uint32_t i = 0; i < count; i++) {
        size_t len = roll_size(self, room < largest(self) ? room : largest(self));
        batch[i] = (struct iovec){self->message + i * room, len};
        compose(self, batch[i].iov_base, len, i);
    }
    int timeout = roll_timeout(&who->dice);
    return settle(self, rdk_send_batch(who->conn, batch, count, timeout), timeout);
}

static int send_in_place(sender *self) {
    size_t len = roll_size(self, self->info.buffer_size);
    int timeout = roll_timeout(&self->who->dice);
    void *space;
    int code = rdk_reserve(self->who->conn, len, &space, timeout);
    if (code == 0) {
        compose(self, space, len, 0);
        code = rdk_commit(self->who->conn, len, timeout);
    }
    return settle(self, code < 0 ? code : 1, timeout);
}

// Posts a write to the peer's mailbox and a message behind it, on whose arrival the bytes must be there.
static int post_mail(sender *self) {
    speaker *who = self->who;
    if (who->self->mail_due)
        return 0;
    size_t len = roll_size(self, largest(self));
    compose(self, self->message, len, 0);
    who->self->mail_len = roll_size(self, AREA);
    fill_pattern(self->readback, who->self->mail_len, who->self->offered);
    rdk_op ops[] = {{.kind = RDK_OP_WRITE,
                     .data = self->readback,
                     .len = who->self->mail_len,
                     .remote = &who->peer->region,
                     .offset = MAILBOX_AT},
                    {.kind = RDK_OP_SEND, .tag = 1, .data = self->message, .len = len}};
    who->self->mail_due = who->self->offered;
    ssize_t posted = rdk_post(who->conn, ops, COUNT(ops));
    int code = posted < 0 ? (int)posted : 0;
    for (ssize_t i = 0; i < posted; i++) {
        rdk_completion done;
        CHECK_EQ(rdk_poll(who->conn, &done, 1, PATIENCE), 1);
        CHECK_EQ(done.tag, i);
        code = code ? code : done.status;
    }
    CHECK(code < 0 || posted == COUNT(ops));
    book->transfers += code == 0;
    return settle(self, code < 0 ? code : 1, PATIENCE);
}

static int write_and_read_back(sender *self) {
    speaker *who = self->who;
    size_t len = roll(&who->dice, 16) ? roll_size(self, AREA) : roll(&who->dice, AREA);
    size_t offset = SCRATCH_AT + roll(&who->dice, AREA - len + 1);
    const uint8_t *data = noise + roll(&who->dice, LARGEST_MESSAGE);
    int code = rdk_write(who->conn, data, len, &who->peer->region, offset, PATIENCE);
    if (code < 0 ||
        (code = rdk_read(who->conn, self->readback, len, &who->peer->region, offset, PATIENCE)) < 0)
        return code;
    CHECK(memcmp(data, self->readback, len) == 0);
    book->transfers += 2;
    return 0;
}

static int add(sender *self) {
    uint64_t old;
    if (!(all_rights() & RDK_REMOTE_ATOMIC))
        return 0;
    int code = rdk_fetch_add(self->who->conn, &self->who->peer->region, 0, 1, &old, PATIENCE);
    if (code == 0) {
        CHECK_EQ(old, self->additions++);
        book->transfers++;
    }
    return code;
}

static int flush(sender *self) {
    int timeout = roll_timeout(&self->who->dice);
    int code = rdk_flush(self->who->conn, timeout);
    if (code == 0)
        self->who->self->confirmed = self->who->self->sent;
    return settle(self, code, timeout);
}

void send_all(speaker *who) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static const struct {
        const char *name;
        int (*take)(sender *);
        uint32_t weight;
        bool needs_region;
    } steps[] = {
        {"rdk_send", send_one, 800, false},
        {"rdk_send_batch", send_batch, 130, false},
        {"rdk_commit", send_in_place, 66, false},
        {"rdk_post", post_mail, 1, true},
        {"rdk_write or rdk_read", write_and_read_back, 1, true},
        {"rdk_fetch_add", add, 1, true},
        {"rdk_flush", flush, 1, false},
    };
    pthread_once(&once, make_noise);
    sender *self = calloc(1, sizeof *self);
    CHECK(self);
    self->who = who;
    CHECK_OK(rdk_conn_info(who->conn, &self->info));
    while (who->self->sent < who->self->quota) {
        size_t step = 0;
        for (uint32_t luck = roll(&who->dice, 1000); luck >= steps[step].weight; step++)
            luck -= steps[step].weight;
        int code = steps[step].needs_region && !who->peer->has_region ? 0 : steps[step].take(self);
        if (code < 0) {
            // A transfer that the peer's close cuts off may be refused, or find nobody.
            bool cut_off = steps[step].needs_region && who->peer->closing && code != RDK_ETIMEDOUT;
            if (!cut_off)
                require_end(who, steps[step].name, code);
            break;
        }
    }
    free(self);
}
