// An echo server in the program's own epoll loop, beside a timer that logs its totals and a TCP port on
// 127.0.0.1 that tells them. With a host, it is a client that has each word echoed.
#define _GNU_SOURCE
#include "example.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

enum { BATCH = 16, LAST_OF_BATCH = 1, MAX_MESSAGE = 64 << 20 };

static rdk_poller *poller;
static unsigned long long clients, echoed;

static int check_system(int result, const char *step) {
    if (result < 0)
        err(1, "cannot %s", step);
    return result;
}

// Sends messages back from where they lie. Until they have left, the client is not read.
static ssize_t start_echo(rdk_conn *conn) {
    struct iovec messages[BATCH];
    rdk_op ops[BATCH];
    ssize_t count = rdk_borrow(conn, messages, BATCH, 0);
    if (count < 0)
        return count;
    for (ssize_t i = 0; i < count; i++)
        ops[i] = (rdk_op){.kind = RDK_OP_SEND, .data = messages[i].iov_base, .len = messages[i].iov_len};
    ops[count - 1].tag = LAST_OF_BATCH;
    check(rdk_poller_watch(poller, conn, RDK_EVENT_COMPLETION));
    // The queue is empty and deeper than a batch, so a post stops short only at an error.
    for (ssize_t posted = 0, taken; posted < count; posted += taken)
        if ((taken = rdk_post(conn, ops + posted, count - posted)) < 0)
            return taken;
    return 0;
}

static ssize_t finish_echo(rdk_conn *conn) {
    rdk_completion done[BATCH];
    ssize_t count = rdk_poll(conn, done, BATCH, 0);
    for (ssize_t i = 0; i < count; i++) {
        if (done[i].status < 0 || done[i].from_peer)
            continue;
        echoed++;
        if (done[i].tag == LAST_OF_BATCH) {
            check(rdk_release(conn));
            check(rdk_poller_watch(poller, conn, RDK_EVENT_READABLE | RDK_EVENT_COMPLETION));
        }
    }
    return count;
}

static void handle(const rdk_event *event) {
    rdk_conn *conn = event->conn;
    if (event->events & RDK_EVENT_REQUEST) {
        int result = rdk_accept(event->listener, 0, &conn);
        if (result == 0) {
            check(rdk_poller_add(poller, conn, NULL));
            clients++;
        } else if (result != RDK_ETIMEDOUT) {
            warnx("%s", rdk_last_error());
        }
    } else if (event->events & RDK_EVENT_CLOSED) {
        (void)rdk_close(conn); // it can only say that a client that has gone missed an echo
        clients--;
    } else if ((event->events & RDK_EVENT_COMPLETION ? finish_echo(conn) : start_echo(conn)) < 0) {
        warnx("dropping a client: %s", rdk_last_error());
        check(rdk_close_start(conn));
    }
}

static void serve_rdma(void) {
    rdk_event events[64];
    ssize_t count = rdk_poller_wait(poller, events, 64, 0);
    if (count != RDK_ETIMEDOUT)
        check(count);
    for (ssize_t i = 0; i < count; i++)
        handle(&events[i]);
}

static const char *totals(void) {
    static char line[80];
    snprintf(line, sizeof line, "%llu connected, %llu echoed\n", clients, echoed);
    return line;
}

static void log_totals(int timer) {
    uint64_t ticks;
    check_system(read(timer, &ticks, sizeof ticks), "read the timer");
    fputs(totals(), stdout);
    check_system(fflush(stdout), "log");
}

static void tell_totals(int status) {
    int caller = accept4(status, NULL, NULL, SOCK_NONBLOCK);
    const char *line = totals();
    if (caller < 0 || send(caller, line, strlen(line), MSG_NOSIGNAL) < 0)
        warn("cannot tell the totals");
    if (caller >= 0)
        close(caller);
}

// Listens on a free TCP port, and prints which.
static int open_status_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    int status = check_system(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "open a TCP socket");
    check_system(bind(status, (struct sockaddr *)&address, len), "bind the TCP socket");
    check_system(listen(status, SOMAXCONN), "listen on TCP");
    check_system(getsockname(status, (struct sockaddr *)&address, &len), "learn the TCP port");
    printf("totals on TCP port %d\n", ntohs(address.sin_port));
    check_system(fflush(stdout), "log");
    return status;
}

static int watch(int epoll, int fd) {
    struct epoll_event readable = {.events = EPOLLIN, .data.fd = fd};
    check_system(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &readable), "watch a descriptor");
    return fd;
}

static _Noreturn void serve(const char *address) {
    rdk_listener *listener;
    check(rdk_listen(address, &(rdk_options){.max_message = MAX_MESSAGE}, &listener));
    check(rdk_poller_create(NULL, &poller));
    check(rdk_poller_add_listener(poller, listener, NULL));

    int epoll = check_system(epoll_create1(0), "create an epoll");
    int rdma = watch(epoll, check(rdk_poller_fd(poller)));
    int status = watch(epoll, open_status_port());
    int timer = watch(epoll, check_system(timerfd_create(CLOCK_MONOTONIC, 0), "create a timer"));
    struct itimerspec each_second = {.it_interval.tv_sec = 1, .it_value.tv_sec = 1};
    check_system(timerfd_settime(timer, 0, &each_second, NULL), "start the timer");

    for (;;) {
        struct epoll_event ready[3];
        int count = epoll_wait(epoll, ready, 3, -1);
        if (count < 0 && errno != EINTR)
            err(1, "cannot wait");
        for (int i = 0; i < count; i++) {
            if (ready[i].data.fd == rdma)
                serve_rdma();
            else if (ready[i].data.fd == timer)
                log_totals(timer);
            else
                tell_totals(status);
        }
    }
}

int main(int argc, char **argv) {
    const char *address = parse_address(argc, argv, "20892", 0, argc, "[HOST WORD...] [-p PORT]");
    if (optind == argc)
        serve(address);

    rdk_conn *conn;
    check(rdk_connect(address, NULL, &conn));
    for (char **word = &argv[optind + 1]; *word; word++) {
        struct iovec echo;
        check(rdk_send(conn, *word, strlen(*word), RDK_FOREVER));
        check(rdk_borrow(conn, &echo, 1, RDK_FOREVER));
        printf("%.*s\n", (int)echo.iov_len, (const char *)echo.iov_base);
        check(rdk_release(conn));
    }
    check(rdk_close(conn));
}
