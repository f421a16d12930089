// A file is truncated under a region. A NIC has pinned the pages, and goes on using them. The embedded device
// fails the operation. Neither raises SIGBUS, and the program's own handler for that still works.
#include "serving.h"
#include "sharing.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

enum { LEN = 256 * KIB };

static rdk_op_kind operation;
static enum { TARGETS_FILE, REQUESTERS_FILE } whose;
// The other end's memory, which a peer maps only if it is allocated.
static bool is_allocated;
// A device may treat a region otherwise once it has been used a lot.
static int uses_before;

static sigjmp_buf before_the_fault;

static void jump_back(int signal) {
    (void)signal;
    siglongjmp(before_the_fault, 1);
}

static int operate(rdk_conn *conn, char *bytes, const rdk_remote *name) {
    if (operation == RDK_OP_FETCH_ADD)
        return rdk_fetch_add(conn, name, LEN - 8, 1, NULL, PATIENCE);
    if (operation == RDK_OP_READ)
        return rdk_read(conn, bytes, LEN, name, 0, PATIENCE);
    int code = rdk_write(conn, bytes, LEN, name, 0, PATIENCE);
    // On iWARP only a later read tells of a refusal.
    return code < 0 ? code : rdk_flush(conn, PATIENCE);
}

static void play(side *self) {
    bool is_target = self->is_server, has_file = is_target == (whose == TARGETS_FILE);
    signal(SIGBUS, jump_back);
    if (sigsetjmp(before_the_fault, true))
        fail_at(HERE("the device"), "raised SIGBUS");
    rdk_conn *conn = join(self);
    int file = memfd_create("served", 0);
    CHECK_EQ(ftruncate(file, LEN), 0);
    char *mapped = mmap(NULL, LEN, PROT_READ | PROT_WRITE,
                        has_file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, has_file ? file : -1, 0);
    CHECK(mapped != MAP_FAILED);
    rdk_region *region =
        new_region(rdk_conn_domain(conn), !has_file && is_allocated ? NULL : mapped, LEN, all_rights());
    tell_region(self, region);
    rdk_remote name = hear_region(self);
    for (int i = 0; !is_target && i < uses_before; i++)
        CHECK_OK(operate(conn, rdk_region_data(region), &name));
    meet(self);
    CHECK_EQ(ftruncate(file, LEN / 2), 0);
    meet(self);

    if (!is_target) {
        int code = operate(conn, rdk_region_data(region), &name);
        if (on_real_device())
            CHECK_OK(code);
        else if (on_iwarp() && whose == REQUESTERS_FILE && operation == RDK_OP_READ)
            CHECK_FAILS(code, RDK_EINVAL, "past the end of a file"); // It registers its destination anew.
        else
            CHECK(code == RDK_EACCESS || code == RDK_ELOST);
    }
    meet(self);
    rdk_region_close(region);
    rdk_close(conn);
    join_and_part(self);

    if (has_file && !sigsetjmp(before_the_fault, true))
        fail_at(HERE("the lost half"), "holds %d", ((volatile char *)mapped)[LEN - 1]);
}

static void play_each_variant(const char *name, rdk_op_kind kind) {
    operation = kind;
    for (int variant = 0; variant < (on_real_device() ? 1 : 4); variant++) {
        is_allocated = variant & 1;
        uses_before = variant & 2 ? 40 : 0;
        printf("%s, with %s memory, after %d others\n", name, is_allocated ? "allocated" : "registered",
               uses_before);
        run_pair(BY_CM | FRAMED, play, play);
    }
}

void test(void) {
    whose = TARGETS_FILE;
    play_each_variant("a read of the file", RDK_OP_READ);
    play_each_variant("a write to the file", RDK_OP_WRITE);
    if (!on_iwarp())
        play_each_variant("an atomic in the file", RDK_OP_FETCH_ADD);
    whose = REQUESTERS_FILE;
    play_each_variant("a read into the file", RDK_OP_READ);
    play_each_variant("a write from the file", RDK_OP_WRITE);
}
