// Receives 16 bytes over RC (-c r, the default) or over XRC (-c x).
#include "example.h"

#include <ctype.h>

int main(int argc, char **argv) {
    const char *port = "7471";
    rdk_options options = {.plain = true};
    for (int flag; (flag = getopt(argc, argv, "p:c:")) != -1;) {
        if (flag == 'p')
            port = optarg;
        else if (flag == 'c' && (tolower(*optarg) == 'r' || tolower(*optarg) == 'x'))
            options.xrc = tolower(*optarg) == 'x';
        else
            errx(2, "usage: %s [-p PORT] [-c r|x]", argv[0]);
    }

    rdk_listener *listener;
    rdk_conn *conn;
    check(rdk_listen(address_of(NULL, port), &options, &listener));
    check(rdk_accept(listener, RDK_FOREVER, &conn));
    rdk_listener_close(listener);

    char message[16];
    int len = check(rdk_recv(conn, message, sizeof message, RDK_FOREVER));
    printf("received %d bytes over %s: '%.*s'\n", len, options.xrc ? "XRC" : "RC", len, message);
    check(rdk_close(conn));
}
