// A long wait sleeps, and a message wakes it.
#include "harness.h"

static bool is_asleep(pid_t pid) {
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *stat = fopen(path, "r");
    CHECK(stat && fscanf(stat, "%*d (%*[^)]) %c", &state) == 1);
    fclose(stat);
    return state == 'S';
}

static void server(side *self) {
    rdk_conn *conn = join(self);
    tell(self, &(pid_t){getpid()}, sizeof(pid_t));
    CHECK_EQ(rdk_peek(conn, RDK_FOREVER), 8);
    RECV_PATTERN(conn, 8, 1);
    part(self, conn);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    pid_t waiter;
    hear(self, &waiter, sizeof waiter);
    int64_t deadline = now_ms() + PATIENCE;
    for (int in_a_row = 0; in_a_row < 20; in_a_row = is_asleep(waiter) ? in_a_row + 1 : 0) {
        CHECK(now_ms() < deadline);
        sleep_ms(2);
    }
    SEND_PATTERN(conn, 8, 1);
    part(self, conn);
}

void test(void) {
    run_pair(EVERY_WAY, server, client);
}
