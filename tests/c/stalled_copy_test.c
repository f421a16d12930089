// While the device copies for one connection, a thread can use another, even one to the same peer. A page
// fault holds the copy for as long as that takes.
#include "serving.h"
#include "sharing.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum { LEN = MIB, MESSAGE = 2 * KIB };

static rdk_remote name;
static char *trap;
static atomic_bool is_stalled, has_used_the_other;

static void stall(int number) {
    signal(number, SIG_DFL);
    is_stalled = true;
    EVENTUALLY(has_used_the_other);
    mprotect(trap, 1, PROT_READ | PROT_WRITE);
}

static void *use_the_other(void *conn) {
    char word[8];
    EVENTUALLY(is_stalled);
    CHECK_OK(rdk_read(conn, word, sizeof word, &name, 0, PATIENCE));
    CHECK_PATTERN(word, sizeof word, 1);
    ping(conn, MESSAGE, 2);
    has_used_the_other = true;
    return NULL;
}

static void client(side *self) {
    CHECK_OK(rdk_domain_open(self->host, NULL, &self->options.domain));
    rdk_conn *stalled = join(self), *other = join(self);
    name = hear_region(self);
    rdk_region *region = new_region(self->options.domain, NULL, LEN, 0);
    char *bytes = rdk_region_data(region);
    trap = bytes + LEN / 2;
    signal(SIGSEGV, stall);
    CHECK_EQ(mprotect(trap, 1, PROT_NONE), 0);

    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, use_the_other, other), 0);
    CHECK_OK(rdk_read(stalled, bytes, LEN, &name, 0, PATIENCE));
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_PATTERN(bytes, LEN, 1);

    rdk_region_close(region);
    CHECK_OK(rdk_close(other));
    CHECK_OK(rdk_close(stalled));
    rdk_domain_close(self->options.domain);
}

static void server(side *self) {
    CHECK_OK(rdk_domain_open(self->host, NULL, &self->options.domain));
    rdk_conn *stalled = join(self), *other = join(self);
    rdk_region *region = new_region(self->options.domain, NULL, LEN, RDK_REMOTE_READ);
    fill_pattern(rdk_region_data(region), LEN, 1);
    tell_region(self, region);
    RECV_PATTERN(other, MESSAGE, 2);
    SEND_PATTERN(other, MESSAGE, 2);
    close_after_peer(other);
    close_after_peer(stalled);
    rdk_region_close(region);
    rdk_domain_close(self->options.domain);
}

void test(void) {
    use_profile("", ""); // Without a profile, the thread that reads makes the copy.
    run_pair(BY_CM | FRAMED, server, client);
}
