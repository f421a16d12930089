// Takes the place of benches/measure/link.c. The command makes the connection, and lives through a failure.
#include "measure.h"

#include <stdarg.h>
#include <stdio.h>

// In loops.rs.
_Noreturn void unwind_case(const char *why);

// As in loops.rs.
struct order {
    const char *name;
    size_t size;
    int depth;
    double seconds;
    const struct watcher *watcher; // NULL for the server's end.
};

struct connected_run {
    struct run run; // First, for `accept_client`.
    rdk_conn **conn;
};

void fail(const char *format, ...) {
    char why[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    unwind_case(why);
}

rdk_conn *accept_client(const struct run *run) {
    rdk_conn **given = ((const struct connected_run *)run)->conn, *conn = *given;
    *given = NULL;
    return conn;
}

rdk_conn *connect_to_server(const struct run *run) {
    return accept_client(run);
}

static void close_unless_taken(rdk_conn **conn) {
    rdk_close(*conn);
}

// Plays one end of a case, and closes the connection however that ends.
struct timing play_case(rdk_conn *given, const struct order *order) {
    RELEASED_BY(close_unless_taken) rdk_conn *conn = given;
    struct connected_run connected = {
        {.size = order->size, .depth = order->depth, .seconds = order->seconds, .watcher = order->watcher},
        &conn};
    const struct bench_case *chosen =
        find_case((const struct bench_case *const[]){message_cases, transfer_cases, NULL}, order->name);
    if (order->watcher)
        return chosen->client(&connected.run);
    chosen->server(&connected.run);
    return (struct timing){0};
}
