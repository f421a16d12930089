// Learns from simple_server where a text lies, and reads it by RDMA.
#include "example.h"

// The server's one message, in host byte order.
struct meta {
    uint64_t address;
    uint32_t length, key;
};

int main(int argc, char **argv) {
    const char *address = parse_address(argc, argv, "20886", 1, 1, "HOST [-p PORT]");

    rdk_conn *conn;
    struct meta meta;
    check(rdk_connect(address, &(rdk_options){.plain = true}, &conn));
    if (check(rdk_recv(conn, &meta, sizeof meta, RDK_FOREVER)) != sizeof meta)
        errx(1, "the server's message is too short");

    char *text = calloc((size_t)meta.length + 1, 1);
    if (!text)
        err(1, "no room for %u bytes", meta.length);
    rdk_remote remote = rdk_remote_make(meta.address, meta.length, meta.key);
    check(rdk_read(conn, text, meta.length, &remote, 0, RDK_FOREVER));
    printf("data '%s'\n", text);
    free(text);
    check(rdk_close(conn));
}
