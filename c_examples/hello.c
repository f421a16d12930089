// One message each way. `hello` is the server, and `hello HOST` the client.
#include <rdmakit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static ssize_t check(ssize_t result) {
    if (result < 0) {
        fprintf(stderr, "hello: %s\n", rdk_last_error());
        exit(1);
    }
    return result;
}

int main(int argc, char **argv) {
    const char *port = "7470";
    for (int flag; (flag = getopt(argc, argv, "p:")) != -1; port = optarg)
        if (flag != 'p')
            return 2;
    const char *host = argv[optind];
    char address[300], message[64];
    snprintf(address, sizeof address, "%s:%s", host ? host : "", port);

    rdk_conn *conn;
    if (host) {
        check(rdk_connect(address, NULL, &conn));
    } else {
        rdk_listener *listener;
        check(rdk_listen(address, NULL, &listener));
        check(rdk_accept(listener, RDK_FOREVER, &conn));
        rdk_listener_close(listener);
    }

    const char *greeting = host ? "hello from the client" : "hello from the server";
    check(rdk_send(conn, greeting, strlen(greeting), RDK_FOREVER));
    int len = check(rdk_recv(conn, message, sizeof message, RDK_FOREVER));
    printf("%.*s\n", len, message);
    check(rdk_close(conn));
}
