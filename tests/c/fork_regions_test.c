// A forked child has its own copy of each allocated region, as it was at the fork. The parent's stays the one
// that peers reach.
#include "serving.h"

#include <sys/socket.h>
#include <sys/wait.h>

enum { LEN = 300 * KIB };
enum { AT_FORK, BY_CHILD, BY_PARENT, BY_PEER };

static void take_turns(int link) {
    char token = 0;
    CHECK_EQ(write(link, &token, 1), 1);
    CHECK_EQ(read(link, &token, 1), 1);
}

static bool is_zero(const char *bytes) {
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, LEN - 1) == 0;
}

static void parent(side *self) {
    enum { REWRITTEN, REPLACED, WRITTEN_BY_PEER, UNTOUCHED, REGIONS };
    rdk_conn *conn = join(self);
    rdk_region *regions[REGIONS];
    char *bytes[REGIONS];
    for (int i = 0; i < REGIONS; i++) {
        CHECK_OK(rdk_region_alloc(rdk_conn_domain(conn), LEN, RDK_REMOTE_WRITE, &regions[i]));
        bytes[i] = rdk_region_data(regions[i]);
    }
    fill_pattern(bytes[REWRITTEN], LEN, AT_FORK);
    fill_pattern(bytes[REPLACED], LEN, AT_FORK);
    // No thread of this process has touched that one's pages.
    tell_region(self, regions[WRITTEN_BY_PEER]);
    RECV_PATTERN(conn, 1, AT_FORK);

    int links[2];
    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, links), 0);
    pid_t child = fork();
    CHECK(child >= 0);
    close(links[child == 0]);
    if (child == 0) {
        take_turns(links[0]);
        for (int i = 0; i < UNTOUCHED; i++)
            CHECK_PATTERN(bytes[i], LEN, AT_FORK);
        CHECK(is_zero(bytes[UNTOUCHED]));
        for (int i = 0; i < REGIONS; i++)
            fill_pattern(bytes[i], LEN, BY_CHILD);
        _exit(EXIT_SUCCESS);
    }

    fill_pattern(bytes[REWRITTEN], LEN, BY_PARENT);
    rdk_region_close(regions[REPLACED]);
    CHECK_OK(rdk_region_alloc(rdk_conn_domain(conn), LEN, 0, &regions[REPLACED]));
    fill_pattern(rdk_region_data(regions[REPLACED]), LEN, BY_PARENT);
    tell_region(self, regions[WRITTEN_BY_PEER]);
    RECV_PATTERN(conn, 1, BY_PEER);
    take_turns(links[1]);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);

    CHECK_PATTERN(bytes[REWRITTEN], LEN, BY_PARENT);
    CHECK_PATTERN(rdk_region_data(regions[REPLACED]), LEN, BY_PARENT);
    CHECK_PATTERN(bytes[WRITTEN_BY_PEER], LEN, BY_PEER);
    CHECK(is_zero(bytes[UNTOUCHED]));
    for (int i = 0; i < REGIONS; i++)
        rdk_region_close(regions[i]);
    part(self, conn);
}

static void write_when_told(side *self, rdk_conn *conn, uint64_t seed) {
    rdk_remote name = hear_region(self);
    void *data = new_pattern(LEN, seed);
    CHECK_OK(rdk_write(conn, data, LEN, &name, 0, PATIENCE));
    SEND_PATTERN(conn, 1, seed);
    free(data);
}

static void peer(side *self) {
    rdk_conn *conn = join(self);
    write_when_told(self, conn, AT_FORK);
    write_when_told(self, conn, BY_PEER);
    part(self, conn);
}

void test(void) {
    run_pair(BY_CM | FRAMED, parent, peer);
}
