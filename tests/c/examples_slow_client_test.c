// kv_server and epoll_echo serve others while a client reads no answers, and that one loses none.
#include "serving.h"

enum { KV_MALFORMED = 2, LEN = 3000 };

typedef void answer_check(rdk_conn *conn, int seed);

static void is_echoed(rdk_conn *conn, int seed) {
    RECV_PATTERN(conn, LEN, seed);
}

static void is_called_malformed(rdk_conn *conn, int seed) {
    (void)seed;
    uint8_t answer;
    CHECK_EQ(rdk_recv(conn, &answer, 1, PATIENCE), 1);
    CHECK_EQ(answer, KV_MALFORMED);
}

static void try_server(side *self, const char *name, answer_check *check_answer) {
    self->port = free_port();
    start_example(name, ".", self->port);
    // With next to no backlog, a blocked send does not take in the answers.
    self->options.backlog_limit = 1;
    rdk_conn *slow, *other;
    CHECK_OK(rdk_connect(server_address(self), &self->options, &slow));
    int sent = send_until_blocked(slow, LEN);
    // The server has stopped reading, so it holds a few windows at most.
    CHECK(sent < 1000);

    CHECK_OK(rdk_connect(server_address(self), &self->options, &other));
    SEND_PATTERN(other, LEN, 0);
    check_answer(other, 0);
    CHECK_OK(rdk_close(other));

    for (int i = 0; i < sent; i++)
        check_answer(slow, i);
    CHECK_OK(rdk_close(slow));
}

static void client(side *self) {
    try_server(self, "epoll_echo", is_echoed);
    try_server(self, "kv_server", is_called_malformed);
}

void test(void) {
    run_alone(BY_CM | FRAMED, client);
}
