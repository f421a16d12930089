// The program's signals stay its own: its handlers run, its mask is kept, and what is pending stays pending.
#include "tour.h"

#include <signal.h>

static const int SIGNALS[] = {SIGBUS, SIGSEGV, SIGPIPE, SIGXFSZ, SIGUSR1, SIGINT, SIGCHLD};
static volatile sig_atomic_t caught;

static void note(int number) {
    caught = number;
}

static void mask(int how, int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    CHECK_EQ(pthread_sigmask(how, &set, NULL), 0);
}

static void keeps_its_handlers(side *self) {
    for (size_t i = 0; i < COUNT(SIGNALS); i++)
        CHECK_EQ(sigaction(SIGNALS[i], &(struct sigaction){.sa_handler = note}, NULL), 0);
    take_tour(self);
    CHECK_EQ(caught, 0);
    for (size_t i = 0; i < COUNT(SIGNALS); i++) {
        // While this thread blocks it, no thread of the library's may take it.
        caught = 0;
        mask(SIG_BLOCK, SIGNALS[i]);
        CHECK_EQ(kill(getpid(), SIGNALS[i]), 0);
        sleep_ms(5);
        // A device may need the signals of its own faults, which it then passes on.
        CHECK(caught == 0 || SIGNALS[i] == SIGBUS || SIGNALS[i] == SIGSEGV);
        mask(SIG_UNBLOCK, SIGNALS[i]);
        CHECK_EQ(caught, SIGNALS[i]);
    }
}

static void keeps_a_pending_sigpipe(side *self) {
    int ends[2], real_stderr = dup(STDERR_FILENO);
    CHECK_EQ(pipe(ends), 0);
    close(ends[0]);
    signal(SIGPIPE, note);
    mask(SIG_BLOCK, SIGPIPE);
    raise(SIGPIPE);
    CHECK_OK(rdk_set_log(RDK_LOG_TRACE, NULL, NULL));
    dup2(ends[1], STDERR_FILENO);
    join_and_part(self);
    dup2(real_stderr, STDERR_FILENO);
    mask(SIG_UNBLOCK, SIGPIPE);
    CHECK_EQ(caught, SIGPIPE);
}

void test(void) {
    run_pair(BY_CM | FRAMED, keeps_its_handlers, keeps_its_handlers);
    run_pair(BY_CM | FRAMED, join_and_part, keeps_a_pending_sigpipe);
}
