// What the examples share: the command line, and giving up on a failure.
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <err.h>
#include <rdmakit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Passes a result on, or exits with its cause.
static inline ssize_t check(ssize_t result) {
    if (result < 0)
        errx(1, "%s", rdk_last_error());
    return result;
}

// "host:port", with an IPv6 address in brackets. No host stands for all of this machine's addresses.
static inline const char *address_of(const char *host, const char *port) {
    static char address[300];
    bool bare_ipv6 = host && strchr(host, ':') && host[0] != '[';
    snprintf(address, sizeof address, bare_ipv6 ? "[%s]:%s" : "%s:%s", host ? host : "", port);
    return address;
}

// Reads `[HOST] [-p PORT]` as an address, and leaves optind at the first word that is no option. The
// program takes from `least` to `most` such words.
static inline const char *parse_address(int argc, char **argv, const char *port, int least, int most,
                                        const char *usage) {
    int flag;
    while ((flag = getopt(argc, argv, "p:")) == 'p')
        port = optarg;
    if (flag != -1 || argc - optind < least || argc - optind > most)
        errx(2, "usage: %s %s", argv[0], usage);
    return address_of(argv[optind], port);
}

#endif
