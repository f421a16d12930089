// One server and its clients: starting them, giving them orders, and ending them.
#include "scale.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static report await_report(worker from) {
    report done;
    if (read(from.link, &done, sizeof done) != sizeof done)
        errx(2, "a worker has failed");
    return done;
}

// Returns in both processes, as fork does.
static worker fork_worker(void) {
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "create a socket pair");
    pid_t pid = fork();
    require(pid >= 0, "fork");
    if (pid == 0)
        require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "tie a worker to its parent");
    close(ends[pid == 0]);
    return (worker){pid, ends[pid != 0]};
}

rig start_rig(int clients, int connections) {
    rig new = {.server = fork_worker(), .client_count = clients};
    if (new.server.pid == 0)
        run_server(new.server.link);
    report listening = await_report(new.server);
    new.empty = listening.used;
    for (int i = 0; i < clients; i++) {
        new.clients[i] = fork_worker();
        if (new.clients[i].pid == 0)
            run_client(new.clients[i].link, listening.port, connections / clients);
        await_report(new.clients[i]);
    }
    return new;
}

// The server is frozen first, so that it does not complain of its clients' deaths.
void stop_rig(const rig *old) {
    require(kill(old->server.pid, SIGSTOP) == 0, "stop a server");
    require(waitpid(old->server.pid, NULL, WUNTRACED) > 0, "wait for a server");
    for (int i = 0; i <= old->client_count; i++) {
        worker ending = i < old->client_count ? old->clients[i] : old->server;
        require(kill(ending.pid, SIGKILL) == 0 && waitpid(ending.pid, NULL, 0) > 0, "end a worker");
        close(ending.link);
    }
}

static void give(worker client, order next) {
    require(write(client.link, &next, sizeof next) == sizeof next, "give an order");
}

report order_one(const rig *at, order next) {
    give(at->clients[0], next);
    return await_report(at->clients[0]);
}

// Returns the seconds until the last client is through.
double order_all(const rig *at, order next) {
    double start = seconds(CLOCK_MONOTONIC);
    for (int i = 0; i < at->client_count; i++)
        give(at->clients[i], next);
    for (int i = 0; i < at->client_count; i++)
        await_report(at->clients[i]);
    return seconds(CLOCK_MONOTONIC) - start;
}

// Pins a worker's first thread to the nth of the CPUs that this process may use.
void pin(worker who, int nth) {
    cpu_set_t allowed, chosen = {0};
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0, "list the CPUs");
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && nth-- == 0)
            CPU_SET(cpu, &chosen);
    require(sched_setaffinity(who.pid, sizeof chosen, &chosen) == 0, "give each end a CPU of its own");
}
