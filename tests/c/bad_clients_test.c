// A bad client never fails an accept, nor keeps a good one out.
#include "harness.h"

#include <netdb.h>
#include <sys/socket.h>

static void server(side *self) {
    self->options.connect_timeout_ms = RDK_FOREVER; // so that waiting for a stranger cannot pass
    rdk_conn *conn = join(self);
    RECV_PATTERN(conn, 50, 1);
    part(self, conn);
}

static void be_good(side *self) {
    rdk_conn *conn = join(self);
    SEND_PATTERN(conn, 50, 1);
    part(self, conn);
}

static int open_socket(side *self) {
    struct addrinfo *found;
    const char *port = strrchr(server_address(self), ':') + 1;
    CHECK_EQ(getaddrinfo(self->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found), 0);
    int fd = socket(found->ai_family, SOCK_STREAM, 0);
    CHECK_EQ(connect(fd, found->ai_addr, found->ai_addrlen), 0);
    freeaddrinfo(found);
    return fd;
}

static void strangers_by_tcp(side *self) {
    char noise[2000];
    fill_pattern(noise, sizeof noise, 7);
    int silent = open_socket(self), slow = open_socket(self), noisy = open_socket(self);
    close(open_socket(self));
    CHECK_EQ(write(slow, noise, 3), 3);
    CHECK_EQ(write(noisy, noise, sizeof noise), sizeof noise);
    be_good(self);
    close(silent);
    close(slow);
    close(noisy);
}

// More stay silent than a listener keeps. The longest silent are dropped at once, and delay nobody.
static void crowd_by_tcp(side *self) {
    enum { KEPT = 256, CROWD = KEPT + 20 };
    int silent[CROWD];
    for (int i = 0; i < CROWD; i++)
        silent[i] = open_socket(self);
    for (int i = 0; i < CROWD - KEPT; i++)
        CHECK_EQ(read(silent[i], &(char){0}, 1), 0);
    be_good(self);
    for (int i = 0; i < CROWD; i++)
        close(silent[i]);
}

// More stall in their handshakes than a listener runs at once, and the oldest make way.
static void stall_in_handshakes(side *self) {
    enum { AT_ONCE = 128 };
    rdk_conn *stalled[AT_ONCE + 4];
    rdk_options small = self->options;
    small.buffer_size = 64;
    for (size_t i = 0; i < COUNT(stalled); i++) {
        CHECK_OK(rdk_connect_start(server_address(self), &small, &stalled[i]));
        CHECK_EQ(rdk_established(stalled[i], 1), RDK_ETIMEDOUT);
    }
    meet(self);
    be_good(self);
    for (size_t i = 0; i < COUNT(stalled); i++)
        rdk_close(stalled[i]);
}

static void wrong_wire(side *self) {
    rdk_conn *conn;
    rdk_options other = self->options;
    other.plain = !other.plain;
    CHECK_FAILS(rdk_connect(server_address(self), &other, &conn), RDK_EPROTO, "plain");
    be_good(self);
}

static void late_server(side *self) {
    self->options.connect_timeout_ms = RDK_FOREVER;
    self->options.buffer_size = 64;
    start_listening(self);
    meet(self);
    server(self);
}

static void gives_up(side *self) {
    rdk_conn *conn;
    rdk_options hasty = self->options;
    hasty.connect_timeout_ms = 100;
    CHECK_EQ(rdk_connect(server_address(self), &hasty, &conn), RDK_ETIMEDOUT);
    meet(self);
    be_good(self);
}

void test(void) {
    run_pair(BY_TCP | ANY_WIRE, server, strangers_by_tcp);
    run_pair(BY_TCP | FRAMED, server, crowd_by_tcp);
    run_pair(BY_LISTENER | ANY_WIRE, server, wrong_wire);
    run_pair(BY_LISTENER | ANY_WIRE, late_server, gives_up);
    if (!on_real_device()) // an emulated CPU connects too slowly
        run_pair(BY_LISTENER | FRAMED, late_server, stall_in_handshakes);
}
