// What a process holds for a peer goes soon after their last connection, though the peer lives on.
#include "leak_usage.h"
#include "serving.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

// The device may keep a few idle links for a moment, in case their peers call again.
enum { CALLS = MAX_CLIENTS, IDLE_DESCRIPTORS = 30 };

static void echo_once(side *self) {
    rdk_conn *conn = join(self);
    RECV_PATTERN(conn, 2 * KIB, 1);
    SEND_PATTERN(conn, 2 * KIB, 1);
    close_after_peer(conn);
}

static void call_once(side *self) {
    rdk_conn *conn = join(self);
    ping(conn, 2 * KIB, 1);
    CHECK_OK(rdk_close(conn));
}

static bool is_back_to(usage first) {
    usage now = measure_usage();
    return now.descriptors <= first.descriptors && now.address_space <= first.address_space + (long)MIB;
}

// Whatever the first call leaves behind, the others leave no more.
static void repeat(side *self, role *call) {
    call(self);
    usage first = measure_usage();
    for (int i = 1; i < CALLS; i++)
        call(self);
    print_usage("after the first", first);
    print_usage("after the last", measure_usage());
    CHECK(measure_usage().descriptors <= first.descriptors + IDLE_DESCRIPTORS);
    EVENTUALLY(is_back_to(first));
    meet(self);
}

static void invite_and_echo(side *self) {
    CHECK_EQ(write(self->links[self->joined], "", 1), 1);
    echo_once(self);
}

static void server_of_many(side *self) {
    start_listening(self);
    repeat(self, invite_and_echo);
}

static void one_of_many(side *self) {
    server_address(self);
    hear(self, &(char){0}, 1);
    call_once(self);
    meet(self);
}

// Returns in process 1 of a new PID namespace, whose parent only waits for it.
static void enter_pid_namespace(void) {
    if (unshare(CLONE_NEWPID) != 0) {
        CHECK_EQ(errno, EPERM);
        skip("all passed but the cases with PID namespaces, which only root may make");
    }
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return;
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    _exit(WEXITSTATUS(status));
}

static void server(side *self) {
    repeat(self, echo_once);
}

static void contained_server(side *self) {
    enter_pid_namespace();
    server(self);
    _exit(EXIT_SUCCESS); // A leak checker cannot find its way here in the outer /proc.
}

static void contained_client(side *self) {
    enter_pid_namespace();
    repeat(self, call_once);
    _exit(EXIT_SUCCESS);
}

void test(void) {
    if (on_real_device())
        skip("only the embedded device holds anything for a peer process");
    run_group(BY_LISTENER | FRAMED, server_of_many, one_of_many, CALLS);
    run_pair(BY_CM | FRAMED, server, contained_client);
    run_pair(BY_CM | FRAMED, contained_server, contained_client);
}
