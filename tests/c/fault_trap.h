// For tests that hold a copy by a page fault. The embedded device's thread may be the one that copies, so it
// must not block SIGSEGV.
#ifndef FAULT_TRAP_H
#define FAULT_TRAP_H

#include "verbs_view.h"

#include <signal.h>

int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    sigset_t without_faults;
    if (set) {
        without_faults = *set;
        sigdelset(&without_faults, SIGSEGV);
    }
    return REAL(pthread_sigmask)(how, set ? &without_faults : NULL, old);
}

#endif
