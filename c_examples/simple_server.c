// Tells one client where a text lies, and waits while the client reads it by RDMA.
#include "example.h"

// The server's one message, in host byte order.
struct meta {
    uint64_t address;
    uint32_t length, key;
};

int main(int argc, char **argv) {
    const char *address = parse_address(argc, argv, "20886", 0, 0, "[-p PORT]");

    rdk_listener *listener;
    rdk_conn *conn;
    check(rdk_listen(address, &(rdk_options){.plain = true}, &listener));
    check(rdk_accept(listener, RDK_FOREVER, &conn));
    rdk_listener_close(listener);

    static const char text[] = "Hello from simple_server";
    rdk_region *region;
    check(rdk_region_register(rdk_conn_domain(conn), text, sizeof text, RDK_REMOTE_READ, &region));

    struct meta meta = {.length = sizeof text};
    rdk_remote remote = rdk_region_remote(region);
    rdk_remote_parts(&remote, &meta.address, NULL, &meta.key);
    check(rdk_send(conn, &meta, sizeof meta, RDK_FOREVER));

    // The read needs nothing from this program. The client disconnects when it is done.
    ssize_t end = rdk_peek(conn, RDK_FOREVER);
    if (end != RDK_ECLOSED)
        check(end);
    rdk_region_close(region);
    check(rdk_close(conn));
}
