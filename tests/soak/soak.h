// The soak: workers hold conversations with each other while a supervisor mistreats them. Each end writes
// what it did and what it was told into a ledger in shared memory, which outlives a killed worker.
#ifndef SOAK_H
#define SOAK_H

#include "../c/harness.h"

#include <stdatomic.h>

enum { WORKERS = 4, MAX_LIVES = 1 << 20, MAX_TALKS = 1 << 20 };

#define LARGEST_MESSAGE MIB
// A region holds a counter, a mailbox that its owner checks, and scratch space that the peer reads back.
#define AREA (128 * KIB)
#define MAILBOX_AT ((size_t)64)
#define SCRATCH_AT (MAILBOX_AT + AREA)
#define REGION_LEN (SCRATCH_AT + AREA)

// One process, from its start to its death. Life 0 is nobody's.
typedef struct life {
    bool faulty;        // its device has an injected fault
    atomic_bool doomed; // set before it is killed
} life;

// One end of a conversation. Messages are numbered from 0 in each direction.
typedef struct end {
    _Alignas(64) atomic_uint life;
    atomic_bool has_region, closing, done;
    rdk_remote region;
    uint32_t quota;        // the messages to send
    uint32_t wanted;       // the messages to receive before closing; UINT32_MAX waits for the peer's close
    atomic_uint offered;   // no later message may arrive
    atomic_uint sent;      // sends that succeeded
    atomic_uint confirmed; // sends that a flush or a close called delivered
    atomic_uint mail_due;  // unless 0, the peer's mailbox is filled once it has this many messages
    uint32_t mail_len;
    _Alignas(64) atomic_uint received;
    atomic_int verdict; // the code that ended its receiving, if one did
} end;

enum { CONNECTOR, ACCEPTOR };

// How far a region is on its way to being closed under its user. The supervisor may take it from IN_USE to
// SEIZED, stop the user, and leave it at REVOKING.
enum { UNTOUCHED, IN_USE, SEIZED, REVOKING, REVOKED };

// One connection.
typedef struct talk {
    uint64_t seed;
    bool plain;
    bool revokes; // it has no messages, but a region of the acceptor's that closes under the connector
    atomic_int stage;
    unsigned dialled; // the life that was listening when the connector began
    end ends[2];
} talk;

typedef struct ledger {
    uint64_t seed;
    uint32_t longest_talk; // in messages each way
    int ports[WORKERS];
    atomic_uint living[WORKERS];
    atomic_bool calm; // no new conversation starts
    atomic_uint talk_count;
    atomic_uint in_use; // unless 0, one more than the number of a talk whose region is about to close
    _Alignas(64) atomic_ullong messages, bytes, transfers, timeouts, revocations, cancels, forks;
    life lives[MAX_LIVES];
    talk talks[MAX_TALKS];
} ledger;

extern ledger *book;

// One thread's view of a conversation.
typedef struct speaker {
    rdk_conn *conn;
    talk *talk;
    end *self, *peer;
    const uint8_t *mailbox;
    uint64_t dice;
    bool has_sent_all;
} speaker;

// Under an emulator or a checker.
bool is_slow(void);

// A number below `bound`.
uint32_t roll(uint64_t *dice, uint32_t bound);
// Mostly PATIENCE, and now and then a timeout that is likely to pass.
int roll_timeout(uint64_t *dice);

// A message starts with as much as fits of a checksum over its stream, its number, its length and its rest.
void seal(void *message, size_t len, const speaker *sender, uint32_t number);
bool is_sealed(const void *message, size_t len, const speaker *receiver, uint32_t number);

// Fails the soak unless a kill or an injected fault explains the failure of a call.
void require_excuse(const talk *talk, const char *call, ssize_t code);
// Likewise, but the peer's close explains it too.
void require_end(const speaker *who, const char *call, ssize_t code);

void send_all(speaker *who);
void receive_all(speaker *who);
void own_and_revoke(speaker *who);
void use_until_revoked(speaker *who);
_Noreturn void work(int slot, unsigned life);

#endif
