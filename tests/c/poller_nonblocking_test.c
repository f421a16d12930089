// One thread drives both ends through connect, accept, sends of any size and close. A call that waited
// for the other end would wait for ever.
#include "serving.h"

enum { PAIRS = 3 };

typedef struct end {
    bool connected, sent, received;
} end;

static size_t len;
static void *message;

static void take_request(rdk_poller *poller, rdk_listener *listener, end **unused) {
    rdk_request *request;
    rdk_conn *conn;
    int result = rdk_next_request(listener, 0, &request);
    if (result == RDK_ETIMEDOUT)
        return;
    CHECK_OK(result);
    CHECK_OK(rdk_request_accept_start(request, NULL, 0, &conn));
    CHECK_OK(rdk_poller_add(poller, conn, (*unused)++));
}

static void advance(rdk_conn *conn, end *state, unsigned events) {
    if (events & RDK_EVENT_CONNECTED) {
        CHECK(!state->connected);
        state->connected = true;
        rdk_op send = {.kind = RDK_OP_SEND, .tag = 9, .data = message, .len = len};
        CHECK_EQ(rdk_post(conn, &send, 1), 1);
    }
    if (events & RDK_EVENT_COMPLETION) {
        CHECK_EQ(EXPECT_COMPLETION(conn, 9), len);
        state->sent = true;
    }
    if (events & RDK_EVENT_READABLE) {
        CHECK_EQ(rdk_peek(conn, 0), len);
        RECV_PATTERN(conn, len, 1);
        state->received = true;
    }
}

static void both_ends(side *self) {
    len = self->way & PLAIN ? 16 * KIB : on_real_device() ? MIB + 1 : 8 * MIB + 1;
    message = new_pattern(len, 1);
    self->options.connect_timeout_ms = self->options.close_timeout_ms = RDK_FOREVER;
    rdk_poller *poller = poller_of(NULL);
    CHECK_OK(rdk_poller_add_listener(poller, start_listening(self), NULL));

    end ends[2 * PAIRS] = {0}, *unused = ends;
    rdk_conn *callers[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        CHECK_OK(rdk_connect_start(server_address(self), &self->options, &callers[i]));
        CHECK_OK(rdk_poller_add(poller, callers[i], unused++));
    }

    for (int through = 0; through < 2 * PAIRS;) {
        rdk_event event;
        CHECK_OK(rdk_poller_wait(poller, &event, 1, PATIENCE));
        end *state = event.user;
        if (event.listener) {
            take_request(poller, event.listener, &unused);
            continue;
        }
        CHECK(!(event.events & RDK_EVENT_CLOSED));
        advance(event.conn, state, event.events);
        through += state->sent && state->received;
    }

    for (int i = 0; i < PAIRS; i++)
        CHECK_OK(rdk_close_start(callers[i]));
    for (int i = 0; i < 2 * PAIRS; i++)
        CHECK_OK(rdk_close(EXPECT_EVENT(poller, RDK_EVENT_CLOSED).conn));
    rdk_poller_close(poller);
    free(message);
}

void test(void) {
    run_alone(BY_LISTENER | ANY_WIRE, both_ends);
}
