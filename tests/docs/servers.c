// Runs the two fragments of docs/servers.md: the first makes a listener, and the second posts to it.
#include "example.h"

int main(void) {
    rdk_listener *listener;
#include "share.inc"

    const char block[16] = "a block";
    size_t len = sizeof block;
    rdk_region *region;
    check(rdk_region_alloc(domain, len + 8, RDK_REMOTE_WRITE | RDK_REMOTE_ATOMIC, &region));
    rdk_remote remote = rdk_region_remote(region);

    // One thread takes turns at the two ends of the handshake.
    rdk_conn *conn, *accepted = NULL;
    check(rdk_connect_start("localhost:7000", &(rdk_options){.connect_timeout_ms = RDK_FOREVER}, &conn));
    while (rdk_established(conn, 1) == RDK_ETIMEDOUT || !accepted)
        if (!accepted)
            rdk_accept(listener, 1, &accepted);

#include "post.inc"
    check(rdk_flush(conn, RDK_FOREVER));
    const uint64_t *words = rdk_region_data(region);
    return !(taken == 2 && memcmp(words, block, len) == 0 && words[len / 8] == 1);
}
