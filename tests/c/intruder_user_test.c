// Another user's process can neither connect to the embedded device nor pose as its server, though anyone
// can see, call and take an abstract socket's name. Only names on this test's own fabric are touched.
#include "harness.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { NOBODY = 65534, MOST_NAMES = 8 };

typedef struct names {
    int count;
    struct sockaddr_un addresses[MOST_NAMES];
    socklen_t lens[MOST_NAMES];
} names;

static void become_stranger(void) {
    if (geteuid() != 0)
        skip("changing the user needs root");
    CHECK(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

// The sockets that listen on this test's fabric.
static names find_names(void) {
    names found = {0};
    char line[512], name[sizeof found.addresses[0].sun_path];
    const char *fabric = getenv("RDMAKIT_SOFT_FABRIC");
    FILE *table = fopen("/proc/net/unix", "r");
    CHECK(table);
    while (fgets(line, sizeof line, table)) {
        if (sscanf(line, "%*s %*s %*s 00010000 %*s %*s %*s @%106s", name) != 1 ||
            strncmp(name, "softverbs", 9) != 0 || strcmp(strrchr(name, '/') + 1, fabric) != 0)
            continue;
        CHECK(found.count < MOST_NAMES);
        found.addresses[found.count].sun_family = AF_UNIX;
        memcpy(found.addresses[found.count].sun_path + 1, name, strlen(name));
        found.lens[found.count++] = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name);
    }
    fclose(table);
    CHECK(found.count >= 2); // the process's, and its port's
    return found;
}

static bool is_closed_unheard(int socket, int timeout_ms) {
    char byte;
    return poll(&(struct pollfd){socket, POLLIN, 0}, 1, timeout_ms) == 1 && recv(socket, &byte, 1, 0) == 0;
}

static int call(const names *found, int index) {
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    CHECK_EQ(connect(fd, (const struct sockaddr *)&found->addresses[index], found->lens[index]), 0);
    return fd;
}

static void admit_nobody(side *self) {
    rdk_listener *listener = start_listening(self);
    names own = find_names();
    tell(self, &own, sizeof own);
    for (struct pollfd over = {self->links[0], POLLIN, 0}; poll(&over, 1, 0) == 0;)
        CHECK_EQ(rdk_accept(listener, 20, &(rdk_conn *){0}), RDK_ETIMEDOUT);
    meet(self);
}

static void knock(side *self) {
    const char *address = server_address(self);
    names theirs;
    hear(self, &theirs, sizeof theirs);
    int as_owner = call(&theirs, 0);
    become_stranger();
    for (int i = 0; i < theirs.count; i++) {
        int fd = call(&theirs, i);
        CHECK(is_closed_unheard(fd, PATIENCE));
        close(fd);
    }
    // It is the user that counts: the same call from the owner, made earlier, still awaits its greeting.
    CHECK(!is_closed_unheard(as_owner, 0));
    self->options.connect_timeout_ms = 300;
    CHECK(rdk_connect(address, &self->options, &(rdk_conn *){0}) < 0);
    meet(self);
}

static void call_impostor(side *self) {
    start_listening(self);
    names before = find_names();
    rdk_listener_close(self->listener);
    self->listener = NULL;
    tell(self, &before, sizeof before);
    meet(self);
    rdk_conn *conn;
    self->options.connect_timeout_ms = 100;
    for (struct pollfd over = {self->links[0], POLLIN, 0}; poll(&over, 1, 0) == 0;)
        CHECK(rdk_connect(address_of(self->host, self->port), &self->options, &conn) < 0);
    meet(self);
}

static void pose(side *self) {
    server_address(self);
    names theirs;
    hear(self, &theirs, sizeof theirs);
    become_stranger();
    // Of the names, the closed listener's is free.
    int impostor = socket(AF_UNIX, SOCK_SEQPACKET, 0), index = 0;
    while (bind(impostor, (struct sockaddr *)&theirs.addresses[index], theirs.lens[index]) != 0)
        CHECK(errno == EADDRINUSE && ++index < theirs.count);
    CHECK_EQ(listen(impostor, SOMAXCONN), 0);
    meet(self);
    // A greeting would bring the victim's memory with it.
    CHECK(is_closed_unheard(accept(impostor, NULL, NULL), PATIENCE));
    meet(self);
}

void test(void) {
    if (on_real_device())
        skip("a real device knows no users");
    run_pair(BY_CM | FRAMED, admit_nobody, knock);
    run_pair(BY_CM | FRAMED, call_impostor, pose);
}
