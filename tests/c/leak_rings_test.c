// Connections that have gone idle give back the shared memory that their traffic passed through, and work on.
#include "leak_usage.h"
#include "serving.h"
#include "sharing.h"

enum { CONNECTIONS = 16, SLACK_EACH = 32 * 1024 };

// A peer cannot map memory from malloc, so writes to it fill the ring of requests, and reads that of
// responses.
static void use_rings(rdk_conn *conn, char *buffer, const rdk_remote *theirs, int seed) {
    fill_pattern(buffer, MIB, seed);
    CHECK_OK(rdk_write(conn, buffer, MIB, theirs, 0, PATIENCE));
    memset(buffer, 0, MIB);
    CHECK_OK(rdk_read(conn, buffer, MIB, theirs, 0, PATIENCE));
    CHECK_PATTERN(buffer, MIB, seed);
}

static void either_end(side *self) {
    CHECK_OK(rdk_domain_open(self->host, NULL, &self->options.domain));
    char *bytes = new_pattern(2 * MIB, 0);
    rdk_region *region = new_region(self->options.domain, bytes, 2 * MIB, RDK_REMOTE_READ | RDK_REMOTE_WRITE);
    rdk_conn *conns[CONNECTIONS];
    for (int i = 0; i < CONNECTIONS; i++)
        conns[i] = join(self);
    tell_region(self, region);
    rdk_remote theirs = hear_region(self);
    long before = measure_usage().shared;
    for (int round = 0; round < 2; round++) {
        meet(self);
        for (int i = 0; i < CONNECTIONS; i++)
            use_rings(conns[i], bytes + MIB, &theirs, round * CONNECTIONS + i);
        meet(self);
        EVENTUALLY(measure_usage().shared - before < CONNECTIONS * SLACK_EACH);
    }
    for (int i = 0; i < CONNECTIONS; i++)
        part(self, conns[i]);
    rdk_region_close(region);
    rdk_domain_close(self->options.domain);
    free(bytes);
}

void test(void) {
    if (getenv("RDMAKIT_TEST_CHECKER"))
        skip("a memory checker distorts the process's memory");
    use_profile("", "");
    run_pair(BY_CM | FRAMED, either_end, either_end);
}
