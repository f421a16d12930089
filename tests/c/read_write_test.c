// Reads and writes move exactly the bytes asked for, between any kinds of memory, while the target makes no
// call.
#include "sharing.h"

#define LEN (MIB + 4099)

typedef enum { ALLOCATED, HEAP, STACK, STATIC, KINDS } kind;

static const struct {
    size_t offset, len;
} pieces[] = {{0, 0}, {0, 1}, {3, 8}, {17, 1001}, {4090, 4103}, {9001, 70001}, {80000, LEN - 80000}};

static char static_memory[LEN];

static void write_pieces(char *memory) {
    for (size_t i = 0; i < COUNT(pieces); i++)
        fill_pattern(memory + pieces[i].offset, pieces[i].len, 100 + i);
}

static void server(side *self) {
    char stack_memory[LEN], *heap_memory = malloc(LEN + 1), *wanted = malloc(LEN);
    char *memories[KINDS] = {NULL, heap_memory + 1, stack_memory, static_memory};
    rdk_conn *conn = join(self);
    for (kind kind = 0; kind < KINDS; kind++) {
        rdk_region *region =
            new_region(rdk_conn_domain(conn), memories[kind], LEN, RDK_REMOTE_READ | RDK_REMOTE_WRITE);
        char *memory = rdk_region_data(region);
        CHECK(kind == ALLOCATED || memory == memories[kind]);
        fill_pattern(memory, LEN, kind);
        send_name(conn, region);
        meet(self);

        RECV_PATTERN(conn, 0, 0); // a later message makes the writes visible
        fill_pattern(wanted, LEN, kind);
        write_pieces(wanted);
        CHECK_EQ(memcmp(memory, wanted, LEN), 0);
        rdk_region_close(region);
        CHECK(kind == ALLOCATED || memcmp(memory, wanted, LEN) == 0); // and it was not freed
    }
    free(heap_memory);
    free(wanted);
    part(self, conn);
}

static void client(side *self) {
    rdk_conn *conn = join(self);
    rdk_region *own = new_region(rdk_conn_domain(conn), NULL, LEN + 1, 0);
    char *wanted = malloc(LEN), *heap_memory = malloc(LEN + 1);
    for (kind kind = 0; kind < KINDS; kind++) {
        char *local = (kind + !!(self->way & PLAIN)) % 2 ? rdk_region_data(own) : heap_memory;
        rdk_remote remote = receive_name(conn);
        fill_pattern(wanted, LEN, kind);
        for (size_t i = 0; i < COUNT(pieces); i++) {
            size_t offset = pieces[i].offset, len = pieces[i].len;
            memset(local, 0x5a, len + 1);
            CHECK_OK(rdk_read(conn, local, len, &remote, offset, PATIENCE));
            CHECK_EQ(memcmp(local, wanted + offset, len), 0);
            CHECK_EQ(local[len], 0x5a);

            fill_pattern(local, len, 100 + i);
            CHECK_OK(rdk_write(conn, local, len, &remote, offset, PATIENCE));
            memset(local, 0, len); // the device is done with it
        }
        meet(self);
        SEND_PATTERN(conn, 0, 0);
    }
    free(wanted);
    free(heap_memory);
    rdk_region_close(own);
    part(self, conn);
}

void test(void) {
    run_pair(BY_CM | ANY_WIRE, server, client);
    run_pair(BY_TCP | FRAMED, server, client);
    run_pair(BY_HAND | PLAIN, server, client);
}
