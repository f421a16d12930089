// The command line, the two processes, and the line of output.
#include "measure.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// A run that takes this much longer than it should is stuck.
enum { GRACE_SECONDS = 30 };

static const struct bench_case *const tables[] = {
    message_cases, transfer_cases, lifecycle_cases, floor_cases, loop_cases, parallel_cases, NULL,
};

static _Noreturn void usage(int status) {
    FILE *out = status ? stderr : stdout;
    fputs("usage: measure CASE [OPTION...]\n"
          "Times one case and prints one line of JSON.\n\n"
          "  --size BYTES[K|M]    of a message, transfer or region (8)\n"
          "  --seconds S          to measure for (0.2)\n"
          "  --count N            take exactly N steps instead\n"
          "  --cpus A,B[,C]       of the client, the server and a second thread (0,1; C is A)\n"
          "  --host HOST          the local address that both processes use (127.0.0.1)\n"
          "  --listen HOST:PORT   be only the server\n"
          "  --connect HOST:PORT  be only the client; give both the same case and options\n"
          "  --memory KIND        allocated (the default), registered or unregistered\n"
          "  --depth N            keep N reads or writes posted\n"
          "  --plain, --tcp, --srq, --xrc, --poller, --sleep    use that feature\n\n",
          out);
    for (size_t i = 0; tables[i]; i++)
        for (const struct bench_case *entry = tables[i]; entry->name; entry++)
            fprintf(out, "  %-20s %s\n", entry->name, entry->summary);
    exit(status);
}

static double parse_number(const char *text) {
    char *unit;
    double number = strtod(text, &unit);
    double scale = !*unit ? 1 : !strcasecmp(unit, "K") ? 1 << 10 : !strcasecmp(unit, "M") ? 1 << 20 : 0;
    if (unit == text || !scale || !(number >= 0 && number * scale <= INT32_MAX))
        fail("'%s' is not a number from 0 to 2047M", text);
    return number * scale;
}

static enum memory parse_memory(const char *text) {
    static const char *const names[] = {
        [MEMORY_ALLOCATED] = "allocated",
        [MEMORY_REGISTERED] = "registered",
        [MEMORY_UNREGISTERED] = "unregistered",
    };
    for (size_t memory = 0; memory < sizeof names / sizeof *names; memory++)
        if (strcasecmp(text, names[memory]) == 0)
            return memory;
    fail("--memory is allocated, registered or unregistered, not '%s'", text);
}

static void parse_cpus(const char *text, struct run *run) {
    int given = sscanf(text, "%d ,%d ,%d", &run->client_cpu, &run->server_cpu, &run->thread_cpu);
    if (given < 2)
        fail("--cpus takes two or three numbers, such as 0,1, not '%s'", text);
    if (given == 2)
        run->thread_cpu = run->client_cpu;
}

enum role { BOTH, SERVER, CLIENT };

static enum role parse_options(int argc, char **argv, struct run *run) {
    enum { SIZE, SECONDS, COUNT, CPUS, HOST, LISTEN, CONNECT, MEMORY, DEPTH };
    enum { PLAIN = DEPTH + 1, TCP, SRQ, XRC, POLLER, SLEEP, HELP };
    static const struct option known[] = {
        {"size", required_argument, NULL, SIZE},
        {"seconds", required_argument, NULL, SECONDS},
        {"count", required_argument, NULL, COUNT},
        {"cpus", required_argument, NULL, CPUS},
        {"host", required_argument, NULL, HOST},
        {"listen", required_argument, NULL, LISTEN},
        {"connect", required_argument, NULL, CONNECT},
        {"memory", required_argument, NULL, MEMORY},
        {"depth", required_argument, NULL, DEPTH},
        {"plain", no_argument, NULL, PLAIN},
        {"tcp", no_argument, NULL, TCP},
        {"srq", no_argument, NULL, SRQ},
        {"xrc", no_argument, NULL, XRC},
        {"poller", no_argument, NULL, POLLER},
        {"sleep", no_argument, NULL, SLEEP},
        {"help", no_argument, NULL, HELP},
        {0},
    };
    enum role role = BOTH;
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        // clang-format off
        switch (option) {
        case SIZE:    run->size = parse_number(optarg); break;
        case SECONDS: run->seconds = parse_number(optarg); break;
        case COUNT:   run->count = parse_number(optarg); break;
        case CPUS:    parse_cpus(optarg, run); break;
        case HOST:    run->host = optarg; break;
        case LISTEN:  run->address = optarg; role = SERVER; break;
        case CONNECT: run->address = optarg; role = CLIENT; break;
        case MEMORY:  run->memory = parse_memory(optarg); break;
        case DEPTH:   run->depth = parse_number(optarg); break;
        case PLAIN:   run->options.plain = true; break;
        case TCP:     run->options.setup = RDK_SETUP_TCP; break;
        case SRQ:     run->srq = true; break;
        case XRC:     run->options.xrc = true; break;
        case POLLER:  run->poller = true; break;
        case SLEEP:   run->options.spin_us = RDK_OFF; break;
        case HELP:    usage(0);
        default:      usage(2);
        }
        // clang-format on
    }
    if (optind != argc - 1)
        usage(2);
    return role;
}

static void take_cpu(const struct run *run, int cpu) {
    pin(cpu);
    if (!run->count)
        alarm(2 * run->seconds + GRACE_SECONDS);
}

// A client may be spinning for a server that has failed.
static void exit_if_server_failed(int signal, siginfo_t *child, void *context) {
    (void)signal, (void)context;
    if (child->si_status != 0)
        _exit(1);
}

static pid_t fork_server(const struct bench_case *chosen, struct run *run) {
    struct sigaction on_exit = {.sa_sigaction = exit_if_server_failed,
                                .sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP};
    sigaction(SIGCHLD, &on_exit, NULL);
    run->shared = mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int sockets[2];
    pid_t server;
    if (run->shared == MAP_FAILED || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) || (server = fork()) < 0)
        fail("cannot start the server: %s", strerror(errno));
    run->sibling = sockets[server == 0];
    close(sockets[server != 0]);
    if (server == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        take_cpu(run, run->server_cpu);
        chosen->server(run);
        exit(0);
    }
    return server;
}

int main(int argc, char **argv) {
    struct run run = {.size = 8, .seconds = 0.2, .host = "127.0.0.1", .server_cpu = 1};
    enum role role = parse_options(argc, argv, &run);
    const struct bench_case *chosen = find_case(tables, argv[optind]);
    if (role != BOTH && chosen->one_host)
        fail("%s runs on one host, without --listen or --connect", chosen->name);
    if (role == SERVER) {
        take_cpu(&run, run.server_cpu);
        chosen->server(&run);
        return 0;
    }

    pid_t server = role == BOTH && chosen->server ? fork_server(chosen, &run) : 0;
    take_cpu(&run, run.client_cpu);
    struct timing timing = chosen->client(&run);
    int status;
    if (server && (waitpid(server, &status, 0) != server || status != 0))
        fail("the server failed");
    printf("{\"case\": \"%s\", \"size\": %zu, \"operations\": %.0f, \"mean_ns\": %.3f, \"median_ns\": %.3f, "
           "\"million_per_s\": %.3f, \"gb_per_s\": %.3f}\n",
           chosen->name, run.size, timing.operations, timing.mean_ns, timing.median_ns, 1e3 / timing.mean_ns,
           run.size / timing.mean_ns);
    return 0;
}
