// Each code has words of its own, and the last error is the thread's, until its next failure.
#include "harness.h"

#include <limits.h>
#include <pthread.h>

static void *fail_elsewhere(void *unused) {
    CHECK(!strstr(rdk_last_error(), "listener"));
    CHECK_FAILS(rdk_qp_state(NULL), RDK_EINVAL, "qp is NULL");
    return unused;
}

void test(void) {
    const char *unknown = rdk_strerror(INT_MIN);
    CHECK(unknown[0] && rdk_strerror(INT_MAX) && rdk_last_error() && rdk_version()[0]);
    for (int code = RDK_EINVAL; code >= RDK_EINTERNAL; code--) {
        CHECK(strcmp(rdk_strerror(code), unknown) != 0);
        for (int other = 0; other > code; other--)
            CHECK(strcmp(rdk_strerror(code), rdk_strerror(other)) != 0);
    }

    pthread_t thread;
    rdk_domain *domain;
    CHECK_EQ(rdk_listener_port(NULL), RDK_EINVAL);
    const char *text = rdk_last_error();
    CHECK_EQ(pthread_create(&thread, NULL, fail_elsewhere, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_OK(rdk_domain_open(NULL, NULL, &domain));
    rdk_domain_close(domain);
    CHECK_CONTAINS(text, "listener is NULL");
    CHECK_CONTAINS(rdk_last_error(), "listener is NULL");
}
