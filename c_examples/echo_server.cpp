// Answers each string reversed, with a thread for each client. A message is 1024 bytes, and "BYE" is the
// last.
#include "example.h"

#include <algorithm>
#include <thread>

// Returns 0 after "BYE", or else the failure that ended the talk.
static ssize_t answer(rdk_conn *conn) {
    for (;;) {
        char text[1024] = {};
        if (ssize_t len = rdk_recv(conn, text, sizeof text, RDK_FOREVER); len < 0)
            return len;
        if (strncmp(text, "BYE", sizeof text) == 0)
            return 0;
        std::reverse(text, text + strnlen(text, sizeof text));
        if (int sent = rdk_send(conn, text, sizeof text, RDK_FOREVER); sent < 0)
            return sent;
    }
}

// A client that fails costs only its own connection.
static void serve(rdk_conn *conn) {
    if (answer(conn) < 0)
        warnx("%s", rdk_last_error());
    if (rdk_close(conn) < 0)
        warnx("%s", rdk_last_error());
}

int main(int argc, char **argv) {
    const char *address = parse_address(argc, argv, "7472", 0, 0, "[-p PORT]");

    rdk_options options = {};
    options.plain = true;
    rdk_listener *listener;
    check(rdk_listen(address, &options, &listener));
    for (;;) {
        rdk_conn *conn;
        check(rdk_accept(listener, RDK_FOREVER, &conn));
        std::thread(serve, conn).detach();
    }
}
