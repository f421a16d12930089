// Runs a test's roles as processes, and connects them.
#include "harness.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

// A process of a run, in memory that it shares with the parent.
typedef struct child {
    pid_t pid;
    bool meant_to_crash;
    char label[sizeof process_label];
} child;

static child *this_child;

void crash(void) {
    this_child->meant_to_crash = true;
    raise(SIGKILL);
    abort();
}

static void crash_now(int signal) {
    (void)signal;
    crash();
}

void crash_on(int number) {
    signal(number, crash_now);
}

void await_death(pid_t pid) {
    while (kill(pid, 0) == 0)
        sleep_ms(5);
}

static void write_link(int link, const void *data, size_t len) {
    CHECK_EQ(send(link, data, len, MSG_NOSIGNAL), len);
}

static void read_link(int link, void *data, size_t len) {
    ssize_t got;
    do
        got = recv(link, data, len, MSG_TRUNC);
    while (got < 0 && errno == EINTR);
    CHECK_EQ(got, len);
}

void tell(side *self, const void *data, size_t len) {
    for (int i = 0; i < self->peers; i++)
        write_link(self->links[i], data, len);
}

void hear(side *self, void *data, size_t len) {
    for (int i = 0; i < self->peers; i++)
        read_link(self->links[i], data, len);
}

bool has_news(side *self) {
    return recv(self->links[0], &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) == 1;
}

void meet(side *self) {
    char token = 0;
    if (self->is_server)
        hear(self, &token, 1);
    tell(self, &token, 1);
    if (!self->is_server)
        hear(self, &token, 1);
}

rdk_listener *start_listening(side *self) {
    CHECK_OK(rdk_listen(address_of(self->host, 0), &self->options, &self->listener));
    self->port = (int)CHECK_OK(rdk_listener_port(self->listener));
    tell(self, &self->port, sizeof self->port);
    return self->listener;
}

const char *server_address(side *self) {
    if (!self->port)
        hear(self, &self->port, sizeof self->port);
    return address_of(self->host, self->port);
}

rdk_conn *finish_by_hand(rdk_qp *qp, int link) {
    rdk_conn *conn;
    rdk_endpoint endpoint;
    CHECK_OK(rdk_qp_address(qp, &endpoint));
    write_link(link, &endpoint, sizeof endpoint);
    read_link(link, &endpoint, sizeof endpoint);
    CHECK_OK(rdk_qp_connect(qp, &endpoint, &conn));
    return conn;
}

static rdk_conn *join_by_hand(side *self, int link) {
    rdk_qp *qp;
    CHECK_OK(rdk_qp_create(&self->options, &qp));
    rdk_conn *conn = finish_by_hand(qp, link);
    // A plain connection has no handshake, and a send would count on retries until the peer is ready.
    char token = 0;
    write_link(link, &token, 1);
    read_link(link, &token, 1);
    return conn;
}

rdk_conn *join(side *self) {
    int link = self->links[self->joined++ % self->peers];
    rdk_conn *conn;
    if (self->way & BY_HAND)
        return join_by_hand(self, link);
    if (self->is_server)
        CHECK_OK(rdk_accept(self->listener ? self->listener : start_listening(self), PATIENCE, &conn));
    else
        CHECK_OK(rdk_connect(server_address(self), &self->options, &conn));
    // iWARP's acceptor may not speak first, and a plain connection has no hello to see to that.
    if (on_iwarp() && !self->is_server && self->options.plain) {
        rdk_remote nowhere = rdk_remote_make(0, 0, 0);
        CHECK_OK(rdk_write(conn, NULL, 0, &nowhere, 0, PATIENCE));
    }
    return conn;
}

int connect_in_vain(side *self, const char *address) {
    for (;; self->options.connect_timeout_ms *= 2) {
        int result = rdk_connect(address, &self->options, &(rdk_conn *){0});
        if (result != RDK_ETIMEDOUT || self->options.connect_timeout_ms > PATIENCE)
            return result;
    }
}

void part(side *self, rdk_conn *conn) {
    CHECK_OK(rdk_flush(conn, PATIENCE));
    meet(self);
    CHECK_OK(rdk_close(conn));
}

void join_and_part(side *self) {
    part(self, join(self));
}

static void start_child(child *record, side self, role *play) {
    const char *setup = self.way & BY_CM ? "rdma_cm" : self.way & BY_TCP ? "TCP" : "by hand";
    snprintf(record->label, sizeof record->label, "%s %d, %s, %s", self.is_server ? "server" : "client",
             self.index, setup, self.way & PLAIN ? "plain" : "framed");
    self.host = test_host();
    self.options.setup = self.way & BY_TCP ? RDK_SETUP_TCP : RDK_SETUP_CM;
    self.options.plain = self.way & PLAIN;
    self.options.connect_timeout_ms = self.options.close_timeout_ms = PATIENCE;

    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid > 0) {
        record->pid = pid;
        return;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    this_child = record;
    strcpy(process_label, record->label);
    play(&self);
    rdk_listener_close(self.listener);
    exit(EXIT_SUCCESS);
}

// Waits for all. The first that fails or skips ends the test, and with it the others.
static void await_children(const child *children, int count) {
    for (int left = count; left > 0;) {
        int status;
        pid_t pid = wait(&status);
        CHECK(pid > 0);
        for (const child *ended = children; ended < children + count; ended++) {
            if (ended->pid != pid)
                continue;
            left--;
            if (WIFEXITED(status) && WEXITSTATUS(status) != EXIT_SUCCESS)
                exit(WEXITSTATUS(status));
            if (WIFSIGNALED(status) && !ended->meant_to_crash)
                fail_at(HERE(ended->label), "died: %s", strsignal(WTERMSIG(status)));
        }
    }
}

static void run_one_way(unsigned way, role *server, role *client, int clients) {
    size_t size = (clients + 1) * sizeof(child);
    child *children = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(children != MAP_FAILED && clients <= MAX_CLIENTS);
    side serving = {.way = way, .is_server = true, .peers = clients};
    for (int i = 0; i < clients; i++) {
        int ends[2];
        CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
        serving.links[i] = ends[0];
        start_child(&children[i], (side){.way = way, .index = i, .peers = 1, .links = {ends[1]}}, client);
        close(ends[1]);
    }
    start_child(&children[clients], serving, server);
    await_children(children, clients + 1);
    for (int i = 0; i < clients; i++)
        close(serving.links[i]);
    munmap(children, size);
}

static void be_refused_by_iwarp(side *self) {
    const char *words = "is iWARP, which connects only through rdma_cm";
    if (self->way & BY_HAND) {
        CHECK_FAILS(rdk_qp_create(&self->options, &(rdk_qp *){0}), RDK_ENOTSUP, words);
        return;
    }
    const char *address = address_of(self->host, free_port());
    CHECK_FAILS(rdk_listen(address, &self->options, &self->listener), RDK_ENOTSUP, words);
    CHECK_FAILS(rdk_connect(address, &self->options, &(rdk_conn *){0}), RDK_ENOTSUP, words);
}

static void run_if_possible(unsigned way, bool floods, role *server, role *client, int clients) {
    if (on_iwarp() && !(way & BY_CM))
        run_one_way(way, be_refused_by_iwarp, NULL, 0);
    else if (on_iwarp() && way & PLAIN && floods)
        puts("SKIP: the plain wire, as on iWARP a message that finds no buffer ends its connection");
    else
        run_one_way(way, server, client, clients);
}

void run_group(unsigned ways, role *server, role *client, int clients) {
    CHECK(ways & ANY_SETUP && ways & ANY_WIRE);
    for (unsigned setup = BY_CM; setup <= BY_HAND; setup <<= 1)
        for (unsigned wire = FRAMED; wire <= PLAIN; wire <<= 1)
            if (ways & setup && ways & wire)
                run_if_possible(setup | wire, ways & FLOODS, server, client, clients);
}

void run_pair(unsigned ways, role *server, role *client) {
    run_group(ways, server, client, 1);
}

void run_alone(unsigned ways, role *only) {
    run_group(ways, only, NULL, 0);
}
