// Members join, are muted, move and leave, and a busy one hides no other.
#include "serving.h"

enum { CONNECTIONS = 5 };

static void all_get_their_turn(rdk_poller *poller, rdk_conn **conns) {
    rdk_event events[2 * CONNECTIONS];
    CHECK_EQ(rdk_poller_wait(poller, events, COUNT(events), PATIENCE), CONNECTIONS);

    unsigned seen = 0;
    for (int i = 0; i < CONNECTIONS; i++) {
        rdk_event event = EXPECT_EVENT(poller, RDK_EVENT_READABLE);
        CHECK(*(rdk_conn **)event.user == event.conn);
        seen |= 1u << ((rdk_conn **)event.user - conns);
    }
    CHECK_EQ(seen, (1u << CONNECTIONS) - 1);
}

static void server(side *self) {
    rdk_poller *poller = poller_of(NULL), *other = poller_of(NULL);
    rdk_conn *conns[CONNECTIONS];
    for (int i = 0; i < CONNECTIONS; i++) {
        conns[i] = join(self);
        CHECK_EQ(rdk_peek(conns[i], PATIENCE), 8);
        CHECK_OK(rdk_poller_add(poller, conns[i], &conns[i]));
    }
    all_get_their_turn(poller, conns);

    for (int i = 0; i < CONNECTIONS; i++)
        CHECK_OK(rdk_poller_watch(poller, conns[i], RDK_EVENT_COMPLETION));
    EXPECT_NO_EVENT(poller);
    CHECK_OK(rdk_poller_watch(poller, conns[0], RDK_EVENT_READABLE));
    CHECK(EXPECT_EVENT(poller, RDK_EVENT_READABLE).conn == conns[0]);

    CHECK_FAILS(rdk_poller_add(other, conns[0], NULL), RDK_EINVAL, "poller");
    CHECK_FAILS(rdk_poller_remove(other, conns[0]), RDK_EINVAL, "poller");
    CHECK_FAILS(rdk_poller_watch(other, conns[0], 0), RDK_EINVAL, "poller");
    CHECK_OK(rdk_poller_remove(poller, conns[0]));
    EXPECT_NO_EVENT(poller);
    CHECK_OK(rdk_poller_add(other, conns[0], NULL));
    CHECK(EXPECT_EVENT(other, RDK_EVENT_READABLE).conn == conns[0]);

    CHECK_OK(rdk_poller_add_listener(poller, self->listener, NULL));
    CHECK_FAILS(rdk_poller_add_listener(other, self->listener, NULL), RDK_EINVAL, "poller");
    CHECK_OK(rdk_poller_remove_listener(poller, self->listener));
    CHECK_OK(rdk_poller_add_listener(other, self->listener, NULL));

    // Members outlive their poller, and can join another.
    rdk_poller_close(poller);
    for (int i = 1; i < CONNECTIONS; i++)
        CHECK_OK(rdk_poller_add(other, conns[i], NULL));
    echo_until_closed(other, CONNECTIONS);
    rdk_poller_close(other);
}

static void client(side *self) {
    rdk_conn *conns[CONNECTIONS];
    for (int i = 0; i < CONNECTIONS; i++) {
        conns[i] = join(self);
        SEND_PATTERN(conns[i], 8, i);
    }
    for (int i = 0; i < CONNECTIONS; i++) {
        RECV_PATTERN(conns[i], 8, i);
        CHECK_OK(rdk_close(conns[i]));
    }
}

void test(void) {
    run_pair(BY_LISTENER | ANY_WIRE, server, client);
}
