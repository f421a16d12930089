// Copies a file of any size. With no arguments it receives one into the current folder.
//
// The sender names the file in a message, and writes it, chunk by chunk, into a ring in the receiver's
// memory. A write's immediate is the chunk's length, and 0 ends the file; a message with the checksum
// follows. The receiver answers the name, each chunk and the checksum with one byte.
#define _GNU_SOURCE
#include "checksum.h"
#include "example.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

enum { VERSION = 1, CHUNK = 256 * 1024, RING = 8 };

// The private data of the receiver's accept.
struct welcome {
    uint8_t version;
    rdk_remote ring;
};

enum answer { GO_ON, BAD_NAME, NAME_TAKEN, CANNOT_WRITE, DAMAGED, ANSWERS };

static const char *const complaints[ANSWERS] = {
    [BAD_NAME] = "the name is empty, starts with a dot, or has a slash or a control character",
    [NAME_TAKEN] = "a file of that name exists",
    [CANNOT_WRITE] = "the file cannot be written",
    [DAMAGED] = "the file was damaged on the way",
};

static rdk_conn *conn;

static void await_answer(void) {
    uint8_t answer = ANSWERS;
    check(rdk_recv(conn, &answer, 1, RDK_FOREVER));
    if (answer != GO_ON)
        errx(1, "the receiver says: %s", answer < ANSWERS ? complaints[answer] : "something unknown");
}

// Waits until the oldest chunk has left both rings.
static void retire_chunk(void) {
    rdk_completion done;
    await_answer();
    check(rdk_poll(conn, &done, 1, RDK_FOREVER));
    check(done.status);
}

static void send_file(const char *address, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        err(1, "%s", path);
    check(rdk_connect(address, NULL, &conn));
    const void *data;
    ssize_t welcome_len = check(rdk_conn_private_data(conn, &data));
    const struct welcome *welcome = data;
    if (welcome_len != sizeof *welcome || welcome->version != VERSION)
        errx(1, "%s is no file_copy of version %d", address, VERSION);
    check(rdk_send(conn, basename(path), strlen(basename(path)), RDK_FOREVER));
    await_answer();

    rdk_region *ring;
    check(rdk_region_alloc(rdk_conn_domain(conn), RING * CHUNK, 0, &ring));
    uint64_t sum = 0, posted = 0, retired = 0;
    rdk_op op = {.kind = RDK_OP_WRITE_IMMEDIATE, .remote = &welcome->ring};
    do {
        if (posted - retired == RING) {
            retire_chunk();
            retired++;
        }
        op.offset = posted++ % RING * CHUNK;
        char *chunk = (char *)rdk_region_data(ring) + op.offset;
        op.data = chunk;
        op.immediate = op.len = fread(chunk, 1, CHUNK, file);
        if (ferror(file))
            err(1, "%s", path);
        sum = checksum(sum, chunk, op.len);
        // If the receiver has given up, its answer says why.
        if (rdk_post(conn, &op, 1) < 0)
            for (;;)
                await_answer();
    } while (op.len > 0);
    for (; retired < posted; retired++)
        retire_chunk();

    check(rdk_send(conn, &(uint64_t){htole64(sum)}, sizeof sum, RDK_FOREVER));
    await_answer();
    rdk_region_close(ring);
    fclose(file);
}

static void answer(uint8_t verdict) {
    check(rdk_send(conn, &verdict, 1, RDK_FOREVER));
}

static _Noreturn void refuse(enum answer why) {
    if (why == CANNOT_WRITE)
        warn("%s", complaints[why]);
    else
        warnx("%s", complaints[why]);
    answer(why);
    check(rdk_close(conn));
    exit(1);
}

// The peer's name for the file must stay in this folder, in plain sight, and replace nothing.
static void receive_name(char name[NAME_MAX + 1]) {
    ssize_t len = check(rdk_recv(conn, name, NAME_MAX, RDK_FOREVER));
    name[len] = '\0';
    if (len == 0 || name[0] == '.')
        refuse(BAD_NAME);
    for (ssize_t i = 0; i < len; i++)
        if (name[i] == '/' || iscntrl((unsigned char)name[i]))
            refuse(BAD_NAME);
    if (access(name, F_OK) == 0)
        refuse(NAME_TAKEN);
}

// Returns the checksum of what came.
static uint64_t receive_chunks(const char *ring, FILE *file) {
    uint64_t sum = 0, received = 0;
    rdk_completion written;
    do {
        check(rdk_poll(conn, &written, 1, RDK_FOREVER));
        const char *chunk = ring + received++ % RING * CHUNK;
        if (written.tag > CHUNK)
            refuse(DAMAGED);
        if (fwrite(chunk, 1, written.tag, file) != written.tag)
            refuse(CANNOT_WRITE);
        sum = checksum(sum, chunk, written.tag);
        answer(GO_ON);
    } while (written.tag > 0);
    return sum;
}

static void receive_file(const char *address) {
    // The file has no name until it is whole, so not even a crash leaves a part of it behind.
    int fd = open(".", O_TMPFILE | O_WRONLY, 0666);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "wb");
    if (!file)
        err(1, "cannot create a file in this folder");

    rdk_domain *domain;
    rdk_region *ring;
    check(rdk_domain_open(NULL, NULL, &domain));
    check(rdk_region_alloc(domain, RING * CHUNK, RDK_REMOTE_WRITE, &ring));
    struct welcome welcome = {VERSION, rdk_region_remote(ring)};
    rdk_options options = {.domain = domain,
                           .private_data = &welcome,
                           .private_data_len = sizeof welcome,
                           .max_message = NAME_MAX};
    rdk_listener *listener;
    check(rdk_listen(address, &options, &listener));
    check(rdk_accept(listener, RDK_FOREVER, &conn));
    rdk_listener_close(listener);

    char name[NAME_MAX + 1], unnamed[32];
    receive_name(name);
    answer(GO_ON);
    uint64_t sum = receive_chunks(rdk_region_data(ring), file), sent_sum;
    if (check(rdk_recv(conn, &sent_sum, sizeof sent_sum, RDK_FOREVER)) != sizeof sum ||
        le64toh(sent_sum) != sum)
        refuse(DAMAGED);

    snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", fd);
    if (fflush(file) != 0 || fsync(fd) != 0 ||
        linkat(AT_FDCWD, unnamed, AT_FDCWD, name, AT_SYMLINK_FOLLOW) != 0)
        refuse(errno == EEXIST ? NAME_TAKEN : CANNOT_WRITE);
    answer(GO_ON);
    printf("received %s, %lld bytes\n", name, (long long)ftello(file));
    fclose(file);
    rdk_region_close(ring);
    rdk_domain_close(domain);
}

int main(int argc, char **argv) {
    const char *usage = "[HOST FILE] [-p PORT]";
    const char *address = parse_address(argc, argv, "20891", 0, 2, usage);
    if (optind == argc)
        receive_file(address);
    else if (optind + 2 == argc)
        send_file(address, argv[optind + 1]);
    else
        errx(2, "usage: %s %s", argv[0], usage);
    check(rdk_close(conn));
}
