// file_copy's receiver refuses a name that leaves its folder and a file that does not match its checksum.
#include "serving.h"

#include <sys/stat.h>
#include <sys/wait.h>

// The receiver's answers.
enum { GO_ON = 0, BAD_NAME = 1, DAMAGED = 4 };

static char outer[] = "/tmp/rdmakit-test-XXXXXX", inner[sizeof outer + 8];
static pid_t receiver;

static void expect_answer(rdk_conn *conn, int wanted) {
    uint8_t answer;
    CHECK_EQ(rdk_recv(conn, &answer, 1, PATIENCE), 1);
    CHECK_EQ(answer, wanted);
}

static rdk_conn *offer_name(side *self, const char *name, size_t len) {
    CHECK_EQ(mkdir(inner, 0700), 0);
    self->port = free_port();
    receiver = start_example("file_copy", inner, self->port);
    rdk_conn *conn;
    CHECK_OK(rdk_connect(server_address(self), &self->options, &conn));
    CHECK_OK(rdk_send(conn, name, len, PATIENCE));
    return conn;
}

static void expect_refusal(rdk_conn *conn, int why) {
    expect_answer(conn, why);
    close_after_peer(conn);
    int status;
    CHECK_EQ(waitpid(receiver, &status, 0), receiver);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    // This works only on an empty folder.
    CHECK_EQ(rmdir(inner), 0);
}

static void announce_chunk(rdk_conn *conn, uint32_t len) {
    const void *welcome;
    CHECK_EQ(rdk_conn_private_data(conn, &welcome), 1 + sizeof(rdk_remote));
    const rdk_remote *ring = (const rdk_remote *)((const char *)welcome + 1);
    CHECK_EQ(rdk_post(conn, &(rdk_op){.kind = RDK_OP_WRITE_IMMEDIATE, .remote = ring, .immediate = len}, 1),
             1);
}

static void sender(side *self) {
    char absolute[sizeof outer + 8];
    snprintf(absolute, sizeof absolute, "%s/escape", outer);
    const char *names[] = {"../escape", absolute, "a/../../escape", ".profile", "", "two\nlines"};
    for (size_t i = 0; i < COUNT(names); i++)
        expect_refusal(offer_name(self, names[i], strlen(names[i])), BAD_NAME);
    expect_refusal(offer_name(self, "cut\0short", 9), BAD_NAME);

    rdk_conn *conn = offer_name(self, "long", 4);
    expect_answer(conn, GO_ON);
    announce_chunk(conn, UINT32_MAX);
    expect_refusal(conn, DAMAGED);

    conn = offer_name(self, "wrong", 5);
    expect_answer(conn, GO_ON);
    announce_chunk(conn, 100);
    expect_answer(conn, GO_ON);
    announce_chunk(conn, 0);
    expect_answer(conn, GO_ON);
    SEND_PATTERN(conn, sizeof(uint64_t), 1);
    expect_refusal(conn, DAMAGED);
}

void test(void) {
    skip_on_iwarp("immediate data");
    CHECK(mkdtemp(outer));
    snprintf(inner, sizeof inner, "%s/inner", outer);
    run_alone(BY_CM | FRAMED, sender);
    CHECK_EQ(rmdir(outer), 0);
}
