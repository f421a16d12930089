// Kills, stops and signals the workers, and holds what each end was told against what the other saw.
//
// $SOAK_MESSAGES and $SOAK_KILLS say how long to go on. $SOAK_SEED fixes the choices, though not the
// order in which the processes run.
#include "soak.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

// Kills would hide a hang, so after this many every conversation must come to its end undisturbed.
enum { KILLS_BETWEEN_CALMS = 10 };
// A broken device holds up everyone who talks to it, so its worker does not live long.
enum { FAULTY_MS = 400 };

ledger *book;

static pid_t pids[WORKERS];
static uint64_t dice;
static unsigned lives, kills, stops, signals, faults, seizures;
static int faulty_slot = -1;
static int64_t faulty_since;

static uint64_t setting(const char *name, uint64_t usual) {
    const char *text = getenv(name);
    char *rest = "";
    uint64_t value = text ? strtoull(text, &rest, 10) : usual;
    if (*rest || value == 0)
        fail_at(HERE(name), "is \"%s\", not a number above 0", text);
    return value;
}

static void choose_fault(char *fault, size_t room) {
    static const char *const counted[] = {"request", "request", "port-down", "silent", "fatal"};
    uint32_t kind = roll(&dice, COUNT(counted) + 2);
    if (kind < COUNT(counted))
        snprintf(fault, room, "%s=%u", counted[kind], 1 + roll(&dice, 1u << roll(&dice, 15)));
    else if (kind == COUNT(counted))
        snprintf(fault, room, "call=%u", 1 + roll(&dice, 120));
    else
        snprintf(fault, room, "delay=%uus", 1 + roll(&dice, 200));
}

static void start_worker(int slot, bool faulty) {
    char fault[32] = "";
    unsigned id = ++lives;
    CHECK(id < MAX_LIVES);
    if (faulty) {
        choose_fault(fault, sizeof fault);
        faulty_slot = slot;
        faulty_since = now_ms();
        faults++;
    }
    book->lives[id].faulty = faulty;
    book->living[slot] = id;
    pids[slot] = fork();
    CHECK(pids[slot] >= 0);
    // A group, so that a kill takes the worker's forked children too.
    setpgid(pids[slot], pids[slot]);
    if (pids[slot] == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (faulty)
            add_fault(fault);
        work(slot, id);
    }
}

static void kill_worker(int slot) {
    int status;
    book->lives[book->living[slot]].doomed = true;
    kill(-pids[slot], SIGKILL);
    CHECK_EQ(waitpid(pids[slot], &status, 0), pids[slot]);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    while (waitpid(-pids[slot], NULL, 0) > 0)
        ;
    if (slot == faulty_slot)
        faulty_slot = -1;
}

static void replace_worker(int slot, bool may_be_faulty) {
    kill_worker(slot);
    kills++;
    start_worker(slot, may_be_faulty && faulty_slot < 0 && !on_real_device() && roll(&dice, 3) == 0);
}

// Lets the workers run for a moment, in which none may end.
static void watch(int ms) {
    int status;
    sleep_ms(ms);
    pid_t pid = waitpid(-1, &status, WNOHANG);
    if (pid != 0)
        fail_at(HERE("a worker"), "ended with status %#x, under seed %llu", status,
                (unsigned long long)book->seed);
}

static void pester(void) {
    pid_t pid = pids[roll(&dice, WORKERS)];
    if (roll(&dice, 16) == 0) {
        kill(pid, SIGSTOP);
        watch(1 + (int)roll(&dice, 20));
        kill(pid, SIGCONT);
        stops++;
    } else {
        kill(pid, SIGUSR1);
        signals++;
    }
}

static bool is_alive(unsigned id) {
    return !book->lives[id].doomed;
}

// Stops the user of a region that is about to close, until the close has returned. Then it goes on, or dies.
static void seize_a_user(bool may_kill) {
    unsigned number = atomic_exchange(&book->in_use, 0);
    if (!number)
        return;
    talk *talk = &book->talks[number - 1];
    int slot = 0;
    while (slot < WORKERS && book->living[slot] != talk->ends[CONNECTOR].life)
        slot++;
    if (slot == WORKERS || !is_alive(talk->ends[ACCEPTOR].life) ||
        !atomic_compare_exchange_strong(&talk->stage, &(int){IN_USE}, SEIZED))
        return;
    kill(pids[slot], SIGSTOP);
    CHECK_EQ(waitpid(pids[slot], &(int){0}, WUNTRACED), pids[slot]);
    talk->stage = REVOKING;
    seizures++;
    // Some die while the close waits for them.
    bool dies = may_kill && roll(&dice, 3) == 0, dies_early = dies && roll(&dice, 2);
    for (int64_t deadline = now_ms() + PATIENCE; watch(2), talk->stage != REVOKED && !dies_early;)
        if (now_ms() > deadline)
            fail_at(HERE("rdk_region_close"), "waits for a stopped peer, in conversation %u", number - 1);
    if (dies)
        replace_worker(slot, false);
    else
        kill(pids[slot], SIGCONT);
}

static bool is_over(const talk *talk) {
    const end *connector = &talk->ends[CONNECTOR], *acceptor = &talk->ends[ACCEPTOR];
    // Messages that were called delivered are owed to a listener that has yet to hand over the connection.
    unsigned heir = acceptor->life ? acceptor->life : connector->confirmed ? talk->dialled : 0;
    return (connector->done || !is_alive(connector->life)) && (acceptor->done || !is_alive(heir));
}

static void judge(const talk *talk, const end *from, const end *to) {
    if (!to->done)
        return;
    unsigned owed = !to->verdict                                 ? 0
                    : to->verdict == RDK_ECLOSED && !talk->plain ? from->sent
                                                                 : from->confirmed;
    if (to->received < owed || to->received > from->offered)
        fail_at(HERE("the ledger"),
                "shows %u messages received, then code %d, of %u offered, %u sent and %u confirmed, in "
                "conversation %td",
                to->received, to->verdict, from->offered, from->sent, from->confirmed, talk - book->talks);
}

static void calm_down(void) {
    book->calm = true;
    if (faulty_slot >= 0)
        replace_worker(faulty_slot, false);
    int64_t deadline = now_ms() + 2 * PATIENCE;
    for (const talk *talk = book->talks; talk < book->talks + book->talk_count; talk++) {
        while (!is_over(talk)) {
            if (now_ms() > deadline)
                fail_at(HERE("a conversation"), "never ends: number %td", talk - book->talks);
            watch(2);
        }
        judge(talk, &talk->ends[CONNECTOR], &talk->ends[ACCEPTOR]);
        judge(talk, &talk->ends[ACCEPTOR], &talk->ends[CONNECTOR]);
    }
}

// Mistreats the workers up to a count of kills, which keep pace with the messages.
static void storm(uint64_t messages_per_kill, unsigned last_kill) {
    book->calm = false;
    for (int64_t deadline = now_ms() + 3 * PATIENCE; kills < last_kill;) {
        watch(1 + (int)roll(&dice, 4));
        pester();
        // A close may wait for its peer for a while, so these keep pace with the kills.
        if (seizures <= kills)
            seize_a_user(kills + 1 < last_kill);
        if (faulty_slot >= 0 && now_ms() - faulty_since > FAULTY_MS)
            replace_worker(faulty_slot, false);
        else if (book->messages >= (kills + 1) * messages_per_kill)
            replace_worker((int)roll(&dice, WORKERS), true);
        else if (now_ms() > deadline)
            fail_at(HERE("the workers"), "make no progress");
    }
}

static void report(int64_t ms) {
    unsigned ended[2] = {0};
    for (const talk *talk = book->talks; talk < book->talks + book->talk_count; talk++)
        for (const end *end = talk->ends; end < talk->ends + 2; end++)
            if (end->verdict)
                ended[end->verdict == RDK_ECLOSED]++;
    printf(
        "seed %llu, %.0f s: %llu messages (%.1f GB), %llu transfers, %llu timeouts; %u connections, with %u "
        "ends closed and %u lost; %u kills, %u stops, %u signals, %u faulty devices; %llu regions closed in "
        "use, %u under a stopped peer; %llu cancels, %llu forks\n",
        (unsigned long long)book->seed, ms / 1e3, book->messages, book->bytes / 1e9, book->transfers,
        book->timeouts, book->talk_count, ended[1], ended[0], kills, stops, signals, faults,
        book->revocations, seizures, book->cancels, book->forks);
}

void test(void) {
    uint64_t messages = setting("SOAK_MESSAGES", is_slow() ? 4000 : 600000);
    unsigned wanted_kills = (unsigned)setting("SOAK_KILLS", is_slow() ? 4 : 30);
    CHECK_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    alarm(0); // Every wait here has its own deadline.
    book =
        mmap(NULL, sizeof *book, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(book != MAP_FAILED);
    dice = book->seed = setting("SOAK_SEED", 1);
    book->longest_talk = is_slow() ? 400 : 20000;
    book->lives[0].doomed = true;
    book->calm = true;
    signal(SIGUSR1, SIG_IGN); // for a worker that has no handler yet
    for (int slot = 0; slot < WORKERS; slot++)
        book->ports[slot] = free_port();
    for (int slot = 0; slot < WORKERS; slot++)
        start_worker(slot, false);

    int64_t start = now_ms(), reported = start;
    while (kills < wanted_kills || book->messages < messages) {
        unsigned left = kills < wanted_kills ? wanted_kills - kills : 1;
        storm(messages / wanted_kills, kills + (left < KILLS_BETWEEN_CALMS ? left : KILLS_BETWEEN_CALMS));
        calm_down();
        if (now_ms() - reported > 30000)
            report((reported = now_ms()) - start);
    }
    for (int slot = 0; slot < WORKERS; slot++)
        kill_worker(slot);
    report(now_ms() - start);
}
