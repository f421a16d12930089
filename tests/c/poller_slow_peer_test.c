// Peers that stall at each stage of a connection's life hold up no other peer of the same poller.
#include "serving.h"

#include <arpa/inet.h>

enum { GOOD, STALLING, LARGE = 4 << 20 };
// What a stalling peer leaves unfinished, with one connection each.
enum { NEVER_READS, SENDS_HALF, NEVER_LETS_CLOSE, STALLS };

static char large[LARGE];

static void server(side *self) {
    self->options.connect_timeout_ms = self->options.close_timeout_ms = RDK_FOREVER;
    share_receives(self, 0);
    rdk_poller *poller = poller_of(NULL);
    rdk_conn *stalled[STALLS];
    for (int i = 0; i < STALLS; i++) {
        stalled[i] = join(self);
        CHECK_OK(rdk_poller_add(poller, stalled[i], NULL));
    }
    meet(self);
    rdk_op send = {.kind = RDK_OP_SEND, .data = large, .len = LARGE};
    CHECK_EQ(rdk_post(stalled[NEVER_READS], &send, 1), 1);
    CHECK_EQ(rdk_post(stalled[NEVER_LETS_CLOSE], &send, 1), 1);
    CHECK_OK(rdk_close_start(stalled[NEVER_LETS_CLOSE]));
    CHECK_OK(rdk_poller_add_listener(poller, self->listener, NULL));
    meet(self);

    echo_until_closed(poller, 1);
    CHECK_EQ(rdk_poll(stalled[NEVER_READS], &(rdk_completion){0}, 1, 0), RDK_ETIMEDOUT);
    CHECK_EQ(rdk_peek(stalled[SENDS_HALF], 0), RDK_ETIMEDOUT);
    meet(self);
}

static void call_and_say_nothing(side *self) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(self->port)};
    CHECK_EQ(inet_pton(AF_INET, self->host, &address.sin_addr), 1);
    CHECK_EQ(connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof address), 0);
}

static void stall(side *self) {
    rdk_conn *conns[STALLS], *half_connected;
    for (int i = 0; i < STALLS; i++)
        conns[i] = join(self);
    CHECK_EQ(rdk_post(conns[SENDS_HALF], &(rdk_op){.kind = RDK_OP_SEND, .data = large, .len = LARGE}, 1), 1);
    // The server is not accepting now, so this gets as far as asking.
    CHECK_OK(rdk_connect_start(server_address(self), &self->options, &half_connected));
    CHECK_EQ(rdk_established(half_connected, 200), RDK_ETIMEDOUT);
    if (self->way & BY_TCP)
        call_and_say_nothing(self);
}

static void client(side *self) {
    server_address(self);
    if (self->index == STALLING)
        stall(self);
    meet(self);
    meet(self);
    if (self->index == GOOD)
        be_served(self);
    meet(self);
}

void test(void) {
    run_group(BY_LISTENER | FRAMED, server, client, 2);
}
