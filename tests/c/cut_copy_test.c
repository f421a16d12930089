// Memory is closed under a peer that is stopped or killed in the middle of copying it. The operation fails,
// the memory's next use is safe from it, and the pages go back to the system once the peer is gone.
//
// The peer protects one page of its own mapping of the owner's memory, so the copy traps exactly there.
#include "leak_usage.h"
#include "serving.h"
#include "sharing.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { LEN = 4 * MIB, BUFFER = 512 * KIB, OWNED = 'o', SENT = 's', REUSED = 'r' };

typedef struct scene {
    const char *name;
    rdk_op_kind operation;
    // A window is a region that is registered inside an allocated one, which stays.
    enum { REGION, WINDOW, CONNECTION } closed;
} scene;

static const scene *playing;
static enum { GOES_ON, DIES_AFTER_CLOSE, DIES_BEFORE_CLOSE, FATES } fate;

// ---- Where two processes have the same byte ----

typedef struct file_place {
    unsigned long inode, offset;
} file_place;

typedef struct mapping {
    unsigned long start, end;
    file_place first;
} mapping;

static mapping next_mapping(FILE *maps) {
    mapping next;
    CHECK(maps);
    CHECK_EQ(fscanf(maps, "%lx-%lx %*s %lx %*s %lu%*[^\n]", &next.start, &next.end, &next.first.offset,
                    &next.first.inode),
             4);
    return next;
}

static file_place place_of(const void *byte) {
    FILE *maps = fopen("/proc/self/maps", "r");
    mapping it;
    do
        it = next_mapping(maps);
    while (it.end <= (uintptr_t)byte);
    fclose(maps);
    CHECK(it.first.inode != 0);
    return (file_place){it.first.inode, it.first.offset + ((uintptr_t)byte - it.start)};
}

static void *page_at(file_place spot) {
    FILE *maps = fopen("/proc/self/maps", "r");
    mapping it;
    do
        it = next_mapping(maps);
    while (it.first.inode != spot.inode || spot.offset - it.first.offset >= it.end - it.start);
    fclose(maps);
    return (void *)((it.start + spot.offset - it.first.offset) & -(uintptr_t)getpagesize());
}

// ---- The peer ----

static void *trap;
static volatile sig_atomic_t was_trapped;

static void meet_fate(int number) {
    signal(number, SIG_DFL);
    was_trapped = true;
    if (fate != DIES_BEFORE_CLOSE)
        raise(SIGSTOP);
    if (fate != GOES_ON)
        crash();
    mprotect(trap, 1, PROT_READ | PROT_WRITE);
}

static int operate(rdk_conn *conn, char *bytes, const rdk_remote *name) {
    if (playing->operation == RDK_OP_READ)
        return rdk_read(conn, bytes, LEN, name, 0, PATIENCE);
    if (playing->operation == RDK_OP_WRITE)
        return rdk_write(conn, bytes, LEN, name, 0, PATIENCE);
    int code = rdk_send(conn, bytes, LEN, PATIENCE);
    return code < 0 ? code : rdk_flush(conn, PATIENCE);
}

static void peer(side *self) {
    self->options.buffer_size = BUFFER;
    self->options.recv_depth = 4;
    rdk_conn *conn = join(self);
    rdk_region *own = new_region(rdk_conn_domain(conn), NULL, LEN, 0);
    char *bytes = memset(rdk_region_data(own), SENT, LEN);
    rdk_remote name = hear_region(self);
    tell(self, &(pid_t){getpid()}, sizeof(pid_t));
    CHECK_OK(rdk_send(conn, bytes, BUFFER, PATIENCE));
    CHECK_OK(operate(conn, bytes, &name));

    file_place spot;
    hear(self, &spot, sizeof spot);
    trap = page_at(spot);
    signal(SIGSEGV, meet_fate);
    CHECK_EQ(mprotect(trap, 1, PROT_NONE), 0);
    int code = 0;
    for (int tries = 0; tries < 100 && code == 0 && !was_trapped; tries++)
        code = operate(conn, bytes, &name);
    CHECK(was_trapped);
    CHECK(code == RDK_EACCESS || code == RDK_ELOST || code == RDK_ECLOSED);
    CHECK(!memchr(bytes, REUSED, LEN));
    rdk_region_close(own);
    rdk_close(conn);
}

// ---- The owner ----

static bool is_stopped_or_gone(pid_t pid) {
    char path[40], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *stat = fopen(path, "r");
    bool is_gone = !stat || fscanf(stat, "%*d %*s %c", &state) != 1;
    if (stat)
        fclose(stat);
    return is_gone || state == 'T';
}

// Counts the file's pages that this process does not map too, and the copies that it has made of others.
static long memory_held(unsigned long inode) {
    struct stat file;
    for (int fd = 0; fstat(fd, &file) != 0 || file.st_ino != inode; fd++)
        CHECK(fd < 1000);
    return file.st_blocks * 512 + measure_usage().anonymous;
}

// Gives a byte that the peer's next operation will copy.
static const char *warm_up(rdk_conn *conn, const char *shared, char *inbox) {
    struct iovec message;
    CHECK_EQ(rdk_borrow(conn, &message, 1, PATIENCE), 1);
    CHECK_OK(rdk_release(conn));
    if (playing->operation != RDK_OP_SEND)
        return shared + LEN / 2;
    CHECK_EQ(rdk_recv(conn, inbox, LEN, PATIENCE), LEN);
    return (char *)message.iov_base + BUFFER / 2;
}

static void owner(side *self) {
    char *inbox = new_pattern(LEN, 0), *wanted = memset(new_pattern(LEN, 0), REUSED, LEN);
    CHECK_OK(rdk_domain_open(self->host, NULL, &self->options.domain));
    rdk_domain *domain = self->options.domain;
    rdk_region *small = new_region(domain, NULL, 1, 0);
    unsigned long inode = place_of(rdk_region_data(small)).inode;
    long before = memory_held(inode);

    self->options.buffer_size = BUFFER;
    self->options.recv_depth = 4;
    rdk_conn *conn = join(self);
    const unsigned rights = RDK_REMOTE_READ | RDK_REMOTE_WRITE;
    rdk_region *kept = new_region(domain, NULL, LEN, playing->closed == WINDOW ? 0 : rights), *shared = kept;
    char *bytes = memset(rdk_region_data(kept), OWNED, LEN);
    if (playing->closed == WINDOW)
        shared = new_region(domain, bytes, LEN, rights);
    tell_region(self, shared);
    pid_t pid;
    hear(self, &pid, sizeof pid);
    file_place spot = place_of(warm_up(conn, bytes, inbox));
    tell(self, &spot, sizeof spot);
    while (!is_stopped_or_gone(pid))
        rdk_recv(conn, inbox, LEN, 1);

    if (playing->closed == CONNECTION) {
        rdk_shutdown(conn);
        rdk_close(conn);
    } else {
        rdk_region_close(shared);
    }
    // New regions are likely to get the pages of what was freed.
    rdk_region *reused[] = {playing->closed == REGION ? new_region(domain, NULL, LEN, 0) : kept,
                            new_region(domain, NULL, LEN, 0), new_region(domain, NULL, LEN / 2, 0)};
    const size_t lens[] = {LEN, LEN, LEN / 2};
    for (size_t i = 0; i < COUNT(reused); i++)
        memset(rdk_region_data(reused[i]), REUSED, lens[i]);
    if (fate != DIES_BEFORE_CLOSE)
        CHECK_EQ(kill(pid, SIGCONT), 0);
    await_death(pid);
    for (size_t i = 0; i < COUNT(reused); i++) {
        CHECK_EQ(memcmp(rdk_region_data(reused[i]), wanted, lens[i]), 0);
        rdk_region_close(reused[i]);
    }

    if (playing->closed != CONNECTION)
        rdk_close(conn);
    EVENTUALLY(memory_held(inode) - before < LEN / 4);
    rdk_region_close(small);
    rdk_domain_close(domain);
    free(inbox);
    free(wanted);
}

// ---- A bystander: stopped in the same region, on a connection that stays open ----

enum { PART = 64 * KIB };

static atomic_int writers_trapped;
static atomic_bool was_continued;

static void stop_when_both_are_in(int number, siginfo_t *fault, void *unused) {
    (void)number, (void)unused;
    if (++writers_trapped == 2)
        was_continued = raise(SIGSTOP) == 0;
    while (!was_continued)
        sched_yield();
    mprotect((void *)((uintptr_t)fault->si_addr & -(uintptr_t)getpagesize()), 1, PROT_READ | PROT_WRITE);
}

typedef struct writer {
    rdk_conn *conn;
    rdk_remote name;
    size_t offset;
    int code;
} writer;

static void *write_part(void *argument) {
    writer *it = argument;
    rdk_region *own = new_region(rdk_conn_domain(it->conn), NULL, PART, 0);
    it->code =
        rdk_write(it->conn, memset(rdk_region_data(own), SENT, PART), PART, &it->name, it->offset, PATIENCE);
    rdk_region_close(own);
    return NULL;
}

static void two_writers(side *self) {
    writer cut = {.conn = join(self)}, bystander = {.conn = join(self), .offset = LEN / 2};
    cut.name = bystander.name = hear_region(self);
    file_place spot;
    hear(self, &spot, sizeof spot);
    CHECK_OK(rdk_write(cut.conn, "", 1, &cut.name, 0, PATIENCE));
    char *bytes = page_at(spot);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = stop_when_both_are_in, .sa_flags = SA_SIGINFO},
              NULL);
    CHECK_EQ(mprotect(bytes, 1, PROT_NONE) | mprotect(bytes + LEN / 2, 1, PROT_NONE), 0);
    tell(self, &(pid_t){getpid()}, sizeof(pid_t));
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, write_part, &bystander), 0);
    write_part(&cut);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK(cut.code < 0);
    CHECK_OK(bystander.code);
    meet(self);
    rdk_close(cut.conn);
    rdk_close(bystander.conn);
}

static void owner_of_two(side *self) {
    CHECK_OK(rdk_domain_open(self->host, NULL, &self->options.domain));
    rdk_conn *cut = join(self), *bystander = join(self);
    rdk_region *region = new_region(self->options.domain, NULL, LEN, RDK_REMOTE_WRITE);
    const char *bytes = rdk_region_data(region);
    file_place spot = place_of(bytes);
    tell_region(self, region);
    tell(self, &spot, sizeof spot);
    pid_t pid;
    hear(self, &pid, sizeof pid);
    EVENTUALLY(is_stopped_or_gone(pid));
    rdk_shutdown(cut);
    rdk_close(cut);
    CHECK_EQ(kill(pid, SIGCONT), 0);
    meet(self);
    rdk_close(bystander); // First, as ThreadSanitizer sees no order that passes through another process.
    CHECK(!memchr(bytes + LEN / 2, 0, PART));
    rdk_region_close(region);
    rdk_domain_close(self->options.domain);
}

void test(void) {
    static const scene scenes[] = {
        {"a write to a region", RDK_OP_WRITE, REGION},
        {"a write to a window", RDK_OP_WRITE, WINDOW},
        {"a write on a connection", RDK_OP_WRITE, CONNECTION},
        {"a read of a region", RDK_OP_READ, REGION},
        {"a read of a window", RDK_OP_READ, WINDOW},
        {"a read on a connection", RDK_OP_READ, CONNECTION},
        {"a send on a connection", RDK_OP_SEND, CONNECTION},
    };
    static const char *const fates[] = {"goes on", "dies after the close", "dies before the close"};
    use_profile("", ""); // Peers map each other's memory only without a profile.
    for (playing = scenes; playing < scenes + COUNT(scenes); playing++)
        for (fate = GOES_ON; fate < FATES; fate++) {
            printf("%s, whose peer %s\n", playing->name, fates[fate]);
            run_pair(BY_CM | FRAMED, owner, peer);
        }
    run_pair(BY_CM | FRAMED, owner_of_two, two_writers);
}
