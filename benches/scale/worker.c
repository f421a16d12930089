// The echo server, and the clients that carry orders out.
#include "scale.h"

#include <poll.h>

enum {
    SAMPLES = 5000,
    TRIPS_IN_SAMPLE = 4,
    LARGE = 16 << 10,
    LARGE_ECHOES = 64,
    CENSUS = 1, // the length of the message that asks a server for its memory
    TIMEOUT_MS = 60000,
};

static void send_report(int link, report done) {
    require(write(link, &done, sizeof done) == sizeof done, "report");
}

static rdk_domain *open_shared(rdk_options *options, rdk_poller **poller) {
    rdk_domain *domain;
    check(rdk_domain_open(NULL, NULL, &domain));
    check(rdk_srq_create(domain, NULL, &options->srq));
    check(rdk_poller_create(NULL, poller));
    return domain;
}

static void echo(rdk_conn *conn, rdk_domain *domain) {
    static char message[LARGE];
    ssize_t len = check(rdk_recv(conn, message, sizeof message, 0));
    if (len == CENSUS) {
        memory used = census(domain);
        check(rdk_send(conn, &used, sizeof used, TIMEOUT_MS));
    } else {
        check(rdk_send(conn, message, len, TIMEOUT_MS));
    }
}

_Noreturn void run_server(int link) {
    rdk_options options = {0};
    rdk_poller *poller;
    rdk_listener *listener;
    rdk_domain *domain = open_shared(&options, &poller);
    check(rdk_listen("127.0.0.1:0", &options, &listener));
    check(rdk_poller_add_listener(poller, listener, NULL));
    send_report(link, (report){.port = check(rdk_listener_port(listener)), .used = census(domain)});

    for (;;) {
        rdk_event events[64];
        ssize_t count = check(rdk_poller_wait(poller, events, 64, RDK_FOREVER));
        for (const rdk_event *event = events; event < events + count; event++) {
            rdk_conn *conn = event->conn;
            if (event->events & RDK_EVENT_READABLE) {
                echo(conn, domain);
            } else if (event->events & RDK_EVENT_CLOSED) {
                check(rdk_close(conn));
            } else if (event->events & RDK_EVENT_REQUEST) {
                int result = rdk_accept(listener, 0, &conn);
                if (result != RDK_ETIMEDOUT) {
                    check(result);
                    check(rdk_poller_add(poller, conn, NULL));
                }
            }
        }
    }
}

static void round_trips(rdk_conn *conn, ssize_t len, int count) {
    static char message[LARGE];
    while (count-- > 0) {
        check(rdk_send(conn, message, len, TIMEOUT_MS));
        if (check(rdk_recv(conn, message, len, TIMEOUT_MS)) != len)
            errx(2, "an echo has the wrong length");
    }
}

static void time_round_trips(rdk_conn *conn, double ns[STATISTICS]) {
    double samples[SAMPLES], start = seconds(CLOCK_MONOTONIC), last = start;
    for (int i = 0; i < SAMPLES; i++) {
        round_trips(conn, SMALL, TRIPS_IN_SAMPLE);
        double now = seconds(CLOCK_MONOTONIC);
        samples[i] = now - last;
        last = now;
    }
    ns[MEDIAN] = median(samples, SAMPLES) / TRIPS_IN_SAMPLE * 1e9;
    ns[MEAN] = (last - start) / SAMPLES / TRIPS_IN_SAMPLE * 1e9;
}

// Meanwhile the connections wait in a poller, as a real client's would, and so probe the server.
static order await_order(int link, rdk_poller *poller) {
    struct pollfd watched[] = {{link, POLLIN, 0}, {check(rdk_poller_fd(poller)), POLLIN, 0}};
    while (!watched[0].revents) {
        if (rdk_poller_wait(poller, &(rdk_event){0}, 1, 0) != RDK_ETIMEDOUT)
            errx(2, "an idle connection has an event");
        require(poll(watched, 2, -1) > 0, "wait");
    }
    order next;
    require(read(link, &next, sizeof next) == sizeof next, "read an order");
    return next;
}

_Noreturn void run_client(int link, int port, int count) {
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", port);
    rdk_options options = {0};
    rdk_poller *poller;
    rdk_domain *domain = open_shared(&options, &poller);
    rdk_conn *conns[count];

    for (report done = {0};;) {
        send_report(link, done);
        switch (await_order(link, poller)) {
        case OPEN:
            for (int i = 0; i < count; i++) {
                check(rdk_connect(address, &options, &conns[i]));
                check(rdk_poller_add(poller, conns[i], NULL));
                round_trips(conns[i], SMALL, 1);
            }
            break;
        case CLOSE:
            for (int i = 0; i < count; i++)
                check(rdk_close(conns[i]));
            break;
        case EXERCISE:
            for (int i = 0; i < count; i++)
                round_trips(conns[i], LARGE, LARGE_ECHOES);
            break;
        case TIME_ROUND_TRIPS:
            time_round_trips(conns[count / 2], done.ns);
            break;
        case ASK_SERVER:
            check(rdk_send(conns[0], "?", CENSUS, TIMEOUT_MS));
            check(rdk_recv(conns[0], &done.used, sizeof done.used, TIMEOUT_MS));
            break;
        case COUNT_OWN:
            done.used = census(domain);
            break;
        }
    }
}
