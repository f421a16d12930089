// A handler gets the messages up to its level, and stderr then gets none.
#include "harness.h"

#include <stdatomic.h>
#include <sys/mman.h>

static rdk_log_level chosen;
static bool has_handler;

static void count(rdk_log_level level, const char *message, void *total) {
    CHECK(level > RDK_LOG_OFF && level <= chosen && message[0]);
    ++*(atomic_int *)total;
}

static void client(side *self) {
    static atomic_int handled;
    int captured = memfd_create("stderr", 0), real_stderr = dup(STDERR_FILENO);
    CHECK_FAILS(rdk_set_log((rdk_log_level)99, NULL, NULL), RDK_EINVAL, "level");
    CHECK_OK(rdk_set_log(chosen, has_handler ? count : NULL, &handled));
    dup2(captured, STDERR_FILENO);
    join_and_part(self);
    dup2(real_stderr, STDERR_FILENO);

    // A connection that goes well gives nothing to warn of.
    bool talks = chosen >= RDK_LOG_TRACE;
    CHECK_EQ(handled > 0, talks && has_handler);
    CHECK_EQ(lseek(captured, 0, SEEK_END) > 0, talks && !has_handler);
}

void test(void) {
    const rdk_log_level levels[] = {RDK_LOG_OFF, RDK_LOG_WARN, RDK_LOG_TRACE};
    for (size_t i = 0; i < 2 * COUNT(levels); i++) {
        chosen = levels[i / 2];
        has_handler = i % 2;
        run_pair(BY_CM | FRAMED, join_and_part, client);
    }
}
