// How the two processes find each other.
#include "measure.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("measure: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(1);
}

static address_text with_port(const char *host, int port) {
    address_text address;
    snprintf(address.text, sizeof address.text, strchr(host, ':') ? "[%s]:%d" : "%s:%d", host, port);
    return address;
}

address_text address_of(const rdk_listener *listener, const struct run *run) {
    return with_port(run->host, must(rdk_listener_port(listener)));
}

address_text server_address(const struct run *run) {
    address_text address;
    if (run->address)
        snprintf(address.text, sizeof address.text, "%s", run->address);
    else if (read(run->sibling, &address, sizeof address) != sizeof address)
        fail("the server did not start");
    return address;
}

rdk_listener *open_listener(const struct run *run) {
    rdk_options options = run->options;
    if (run->srq) {
        rdk_domain *domain;
        must(rdk_domain_open(run->address ? NULL : run->host, &options, &domain));
        must(rdk_srq_create(domain, &options, &options.srq));
        rdk_domain_close(domain);
    }
    rdk_listener *listener;
    must(rdk_listen(run->address ? run->address : with_port(run->host, 0).text, &options, &listener));
    rdk_srq_close(options.srq);
    return listener;
}

rdk_listener *listen_for_client(const struct run *run) {
    rdk_listener *listener = open_listener(run);
    address_text address = address_of(listener, run);
    if (!run->address && write(run->sibling, &address, sizeof address) != sizeof address)
        fail("the client is gone");
    return listener;
}

rdk_conn *accept_client(const struct run *run) {
    rdk_listener *listener = listen_for_client(run);
    rdk_conn *conn;
    must(rdk_accept(listener, RDK_FOREVER, &conn));
    rdk_listener_close(listener);
    return conn;
}

rdk_conn *connect_to_server(const struct run *run) {
    rdk_conn *conn;
    must(rdk_connect(server_address(run).text, &run->options, &conn));
    return conn;
}
