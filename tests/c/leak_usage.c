#include "leak_usage.h"

#include <glob.h>
#include <malloc.h>

static long count_files(const char *pattern) {
    glob_t found;
    CHECK_EQ(glob(pattern, GLOB_NOSORT, NULL, &found), 0);
    long count = (long)found.gl_pathc;
    globfree(&found);
    return count;
}

static void read_size(const char *line, const char *name, long *bytes) {
    if (strncmp(line, name, strlen(name)) == 0)
        *bytes = atol(line + strlen(name)) * 1024;
}

// Otherwise a thread's first allocation, whenever that comes, maps an arena. Only a test that measures links
// this.
__attribute__((constructor)) static void use_one_arena(void) {
    mallopt(M_ARENA_MAX, 1);
}

usage measure_usage(void) {
    usage now = {.descriptors = count_files("/proc/self/fd/*"), .threads = count_files("/proc/self/task/*")};
    if (getenv("RDMAKIT_TEST_CHECKER"))
        return now;
    FILE *maps = fopen("/proc/self/maps", "r"), *status = fopen("/proc/self/status", "r");
    CHECK(maps && status);
    char line[4096];
    while (fgets(line, sizeof line, maps))
        now.mappings += !strstr(line, "[heap]"); // It may grow in pieces after a fork.
    while (fgets(line, sizeof line, status)) {
        read_size(line, "RssShmem:", &now.shared);
        read_size(line, "VmRSS:", &now.resident);
        read_size(line, "RssAnon:", &now.anonymous);
        read_size(line, "VmSize:", &now.address_space);
    }
    fclose(maps);
    fclose(status);
    struct mallinfo2 heap = mallinfo2();
    now.heap = (long)(heap.uordblks + heap.hblkhd);
    return now;
}

void print_usage(const char *when, usage now) {
    printf("[%s] %s: %ld descriptors, %ld threads, %ld mappings, %ld KiB of heap, %ld KiB shared, %ld KiB "
           "mapped\n",
           process_label, when, now.descriptors, now.threads, now.mappings, now.heap / 1024,
           now.shared / 1024, now.address_space / 1024);
}
