// What the tests of pollers, shared queues and posted work have in common.
#ifndef SERVING_H
#define SERVING_H

#include "harness.h"

// How long a test watches for something that must not happen.
enum { A_WHILE = 30 };

// A poller with this connection in it, or with nothing if that is NULL.
rdk_poller *poller_of(rdk_conn *conn);
// The next event, which must have exactly these flags.
#define EXPECT_EVENT(poller, flags) expect_event(HERE("the next event"), poller, flags)
#define EXPECT_NO_EVENT(poller) CHECK_EQ(rdk_poller_wait(poller, &(rdk_event){0}, 1, A_WHILE), RDK_ETIMEDOUT)
// The next completion, which must have succeeded with this tag. Gives its value.
#define EXPECT_COMPLETION(conn, tag) expect_completion(HERE("the next completion"), conn, tag)

// Makes the side's later connections share a domain and an SRQ of this depth, or of the default for 0.
rdk_domain *share_receives(side *self, int depth);
// 8, but on iWARP, where each framed connection is promised buffers of its own, 8 for each.
int tiny_srq_depth(int connections);
// A region with all the rights that the device has, whose name the other side learns from `hear_region`.
rdk_region *offer_region(side *self, rdk_domain *domain, size_t len);
void tell_region(side *self, const rdk_region *region);
rdk_remote hear_region(side *self);
// An operation that needs only a region: a fetch-add, or on iWARP an empty read.
rdk_op_kind small_fetch(void);
// Connects, offers a region of 8 bytes, and waits for the peer to close.
role be_target;

// Sends the messages that SEND_PATTERN would, with seeds from 0, until they stay blocked. Gives how many.
int send_until_blocked(rdk_conn *conn, size_t len);
// Has a message echoed.
void ping(rdk_conn *conn, size_t len, uint64_t seed);
// Connects, has some messages echoed, and closes.
role be_served;
// Accepts the callers of a poller's listeners, and echoes, until that many connections have ended.
void echo_until_closed(rdk_poller *poller, int connections);
// Waits for the peer to close, with no message left, and closes too.
void close_after_peer(rdk_conn *conn);
rdk_counters counters_of(const rdk_conn *conn);
rdk_info info_of(const rdk_conn *conn);

// Whether raw handles work: on a real device, or after `restart_preloaded`.
bool verbs_knows_the_device(void);
// Runs this test again from its start, under `rdmakit run`.
_Noreturn void restart_preloaded(void);

// Starts an example in a folder, with `-p PORT`. It dies with the caller.
pid_t start_example(const char *name, const char *folder, int port);

rdk_event expect_event(place at, rdk_poller *poller, unsigned flags);
uint64_t expect_completion(place at, rdk_conn *conn, uint64_t tag);

#endif
