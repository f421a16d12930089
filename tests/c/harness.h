// The harness of the C suite. A test defines `test`, and passes if that returns.
//
// Tests run on the embedded device, each on a fabric of its own, unless $RDMAKIT_TEST_HOST gives the IPv4
// address of a real one. A process that has used a device should not fork users of it, so a test that
// calls `run_pair` leaves all other calls to its roles, or to `run_alone`.
#ifndef HARNESS_H
#define HARNESS_H

#include <rdmakit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void test(void);

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define COUNT(array) (sizeof(array) / sizeof(array)[0])

// The timeout of a wait that should succeed. It is long because the machine may be busy.
enum { PATIENCE = 60000 };

// ---- Checks. A failed one prints its place and rdk_last_error, and ends the test. ----

#define HERE(text) ((place){__FILE__, __LINE__, text})
#define CHECK(condition) ((condition) ? (void)0 : fail_at(HERE(#condition), "is false"))
#define CHECK_EQ(got, wanted) check_equal(HERE(#got), (long long)(got), (long long)(wanted))
// The condition comes true within PATIENCE.
#define EVENTUALLY(condition)                                                                                \
    for (int64_t until_ = now_ms() + PATIENCE; !(condition); sleep_ms(2))                                    \
    now_ms() < until_ ? (void)0 : fail_at(HERE(#condition), "stays false")
// The call does not fail. Gives its result.
#define CHECK_OK(call) check_ok(HERE(#call), call)
// The call fails with the code, and rdk_last_error has the words.
#define CHECK_FAILS(call, code, words) check_fails(HERE(#call), call, code, words)
#define CHECK_CONTAINS(text, words) check_contains(HERE(#text), text, words)
#define CHECK_PATTERN(data, len, seed) check_pattern(HERE(#data), data, len, seed)
// Sends, or receives and compares, one message of patterned bytes.
#define SEND_PATTERN(conn, len, seed) send_pattern(HERE("rdk_send"), conn, len, seed)
#define RECV_PATTERN(conn, len, seed) recv_pattern(HERE("rdk_recv"), conn, len, seed)

// Ends the test, from any of its processes, as a visible skip.
_Noreturn void skip(const char *reason);

// ---- Bytes. Different seeds, and different offsets under one seed, give unrelated bytes. ----

void fill_pattern(void *data, size_t len, uint64_t seed);
// Patterned bytes to free.
void *new_pattern(size_t len, uint64_t seed);

// ---- Surroundings ----

bool on_real_device(void);
// Skips the test outside the guest of scripts/rxe-guest, whose network and mounts it may change.
void need_guest(void);
// The IPv4 address, the IPv6 address and the name that reach the device. The last two may be NULL.
const char *test_host(void);
const char *test_host6(void);
const char *test_host_name(void);
// "host:port" or "[host]:port". The text lasts until this thread's next call.
const char *address_of(const char *host, int port);
// A TCP port that refuses callers, and that the system gives to no one else while this process lives.
int free_port(void);
int64_t now_ms(void);
void sleep_ms(int ms);
// Runs a thread to its end on the smallest stack that one can have, and gives its result.
void *run_on_small_stack(void *(*run)(void *), void *argument);

// ---- The embedded device's settings, which a process reads when it first uses the device. ----

// Whether the device has a NIC's profile, as under `make test-profiles`, and whether that is iWARP.
bool has_profile(void);
bool on_iwarp(void);
// Skips the test on iWARP, which lacks the feature. tests/c/iwarp_test.c checks the refusal.
void skip_on_iwarp(const char *feature);
// The `RDK_REMOTE_*` rights that the device has: iWARP lacks atomics.
unsigned all_rights(void);
// Replaces the profile, limits and faults that the suite runs under. It skips the test on a real device.
void use_profile(const char *profile, const char *limits);
// These add to the settings, and go before any of the same name.
void add_limits(const char *limits);
void add_fault(const char *fault);

// ---- Processes ----

// The ways to connect. A mask stands for each of its setups with each of its wires.
enum {
    BY_CM = 1,
    BY_TCP = 2,
    BY_HAND = 4,
    FRAMED = 8,
    PLAIN = 16,
    BY_LISTENER = BY_CM | BY_TCP,
    ANY_SETUP = BY_LISTENER | BY_HAND,
    ANY_WIRE = FRAMED | PLAIN,
    EVERY_WAY = ANY_SETUP | ANY_WIRE,
    // A sender may outrun its receiver's buffers, which the plain wire does not survive on iWARP.
    FLOODS = 32,
};

enum { MAX_CLIENTS = 32 };

// One process of a run.
typedef struct side {
    unsigned way; // one setup and one wire
    bool is_server;
    int index;              // of a client, from 0
    int peers;              // the server's clients; 1 for a client
    const char *host;       // where `join` listens or connects; a role may change it first
    rdk_options options;    // set up for the way; a role may change them before `join`
    rdk_listener *listener; // the server's, once it listens; closed when the role returns
    int port;               // the listener's, once known
    int joined;             // calls of `join` so far
    int links[MAX_CLIENTS]; // a socket to each peer
} side;

typedef void role(side *self);

// For each way of the mask in turn, runs the roles in processes of their own, and waits for them.
// On iWARP, a setup other than rdma_cm must be refused by name instead.
void run_pair(unsigned ways, role *server, role *client);
void run_group(unsigned ways, role *server, role *client, int clients);
void run_alone(unsigned ways, role *only);

// Connects to the other side, by the side's way. It may be called again for more connections.
rdk_conn *join(side *self);
// The end of `join` by hand: swaps addresses over one of the side's links, and connects.
rdk_conn *finish_by_hand(rdk_qp *qp, int link);
// Connects where nothing listens, and gives the result. A slow machine may use up the connect timeout on the
// first try, which says nothing, so then it is doubled.
int connect_in_vain(side *self, const char *address);
// Closes once neither side has anything more to send or to check.
void part(side *self, rdk_conn *conn);
// The halves of `join` with a listener: the server listens on a free port, and a client waits to
// learn the address, which lasts as that of `address_of` does.
rdk_listener *start_listening(side *self);
const char *server_address(side *self);

// Talk that bypasses rdmakit. The server tells every client, and hears each, of which the last counts.
void tell(side *self, const void *data, size_t len);
void hear(side *self, void *data, size_t len);
// Whether the first peer has told something that has not been heard.
bool has_news(side *self);
// Returns once the other side has called it too.
void meet(side *self);

// A role that joins, and parts.
void join_and_part(side *self);

// Dies by SIGKILL, which does not fail the test.
_Noreturn void crash(void);
// Has a signal call `crash`.
void crash_on(int signal);
// Waits until another process of the run has ended.
void await_death(pid_t pid);

// ---- What the macros expand to ----

typedef struct place {
    const char *file;
    int line;
    const char *text;
} place;

_Noreturn void fail_at(place at, const char *format, ...) __attribute__((format(printf, 2, 3)));
void check_equal(place at, long long got, long long wanted);
ssize_t check_ok(place at, ssize_t result);
void check_fails(place at, ssize_t result, int code, const char *words);
void check_contains(place at, const char *text, const char *words);
void check_pattern(place at, const void *data, size_t len, uint64_t seed);
void send_pattern(place at, rdk_conn *conn, size_t len, uint64_t seed);
void recv_pattern(place at, rdk_conn *conn, size_t len, uint64_t seed);

// Names this process in failures.
extern char process_label[64];

enum { EXIT_SKIP = 77 };

#endif
