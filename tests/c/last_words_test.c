// rdk_last_error works while a thread or the process ends: for an earlier failure, and for a new one.
#include "harness.h"

#include <pthread.h>

static void fail_anew(void *unused) {
    (void)unused;
    CHECK_FAILS(rdk_listener_port(NULL), RDK_EINVAL, "listener is NULL");
}

static void at_exit(void) {
    CHECK_CONTAINS(rdk_last_error(), "conn is NULL");
    fail_anew(NULL);
}

static void *end_with_a_destructor(void *key) {
    CHECK_CONTAINS(rdk_last_error(), "no error");
    CHECK_EQ(rdk_poller_fd(NULL), RDK_EINVAL);
    CHECK_EQ(pthread_setspecific(*(pthread_key_t *)key, key), 0);
    return NULL;
}

void test(void) {
    CHECK_EQ(rdk_flush(NULL, 0), RDK_EINVAL);
    atexit(at_exit);
    pthread_key_t key;
    pthread_t thread;
    CHECK_EQ(pthread_key_create(&key, fail_anew), 0);
    CHECK_EQ(pthread_create(&thread, NULL, end_with_a_destructor, &key), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}
