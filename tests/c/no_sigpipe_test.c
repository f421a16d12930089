// Neither a dead peer nor a closed stderr raises SIGPIPE, and the library leaves the signal as it was.
#include "harness.h"

#include <signal.h>

static void check_sigpipe_is_untouched(void) {
    sigset_t blocked;
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
    CHECK(!sigismember(&blocked, SIGPIPE));
    CHECK(signal(SIGPIPE, SIG_DFL) == SIG_DFL);
}

static void logs_to_a_closed_pipe(side *self) {
    int ends[2], real_stderr = dup(STDERR_FILENO);
    CHECK_EQ(pipe(ends), 0);
    close(ends[0]);
    CHECK_OK(rdk_set_log(RDK_LOG_TRACE, NULL, NULL));
    dup2(ends[1], STDERR_FILENO);
    join_and_part(self);
    dup2(real_stderr, STDERR_FILENO);
    check_sigpipe_is_untouched();
}

static void accepts_the_dead(side *self) {
    rdk_request *request;
    rdk_conn *conn;
    pid_t caller;
    CHECK_OK(rdk_next_request(start_listening(self), PATIENCE, &request));
    hear(self, &caller, sizeof caller);
    CHECK_EQ(kill(caller, SIGUSR1), 0);
    await_death(caller);
    CHECK(rdk_request_accept(request, NULL, 0, &conn) < 0);
    check_sigpipe_is_untouched();
}

static void dies_while_calling(side *self) {
    crash_on(SIGUSR1);
    tell(self, &(pid_t){getpid()}, sizeof(pid_t));
    join(self);
    fail_at(HERE("the connect"), "was never accepted, and yet returned");
}

void test(void) {
    run_pair(BY_LISTENER | FRAMED, join_and_part, logs_to_a_closed_pipe);
    run_pair(BY_LISTENER | ANY_WIRE, accepts_the_dead, dies_while_calling);
}
