// Sends 16 bytes to rdma_xserver over RC (-c r, the default) or over XRC (-c x).
#include "example.h"

#include <ctype.h>

int main(int argc, char **argv) {
    const char *host = "127.0.0.1", *port = "7471";
    rdk_options options = {.plain = true};
    for (int flag; (flag = getopt(argc, argv, "s:p:c:")) != -1;) {
        if (flag == 's')
            host = optarg;
        else if (flag == 'p')
            port = optarg;
        else if (flag == 'c' && (tolower(*optarg) == 'r' || tolower(*optarg) == 'x'))
            options.xrc = tolower(*optarg) == 'x';
        else
            errx(2, "usage: %s [-s HOST] [-p PORT] [-c r|x]", argv[0]);
    }

    rdk_conn *conn;
    char message[16] = "Hello, xserver";
    check(rdk_connect(address_of(host, port), &options, &conn));
    check(rdk_send(conn, message, sizeof message, RDK_FOREVER));
    check(rdk_close(conn));
    printf("sent %zu bytes over %s\n", sizeof message, options.xrc ? "XRC" : "RC");
}
