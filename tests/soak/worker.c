// A worker: it accepts conversations, and starts its own with the others, until it is killed.
#include "soak.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

enum { DIALLERS = 2, SHARING_SLOT = 2, PLAIN_SLOT = 3, TCP_SLOT = 1 };

static unsigned own_life;
static int own_slot;

static bool is_faulty(void) {
    return book->lives[own_life].faulty;
}

// On iWARP a plain connection has no flow control.
static bool is_plain(int slot) {
    return slot == PLAIN_SLOT && !on_iwarp();
}

// How to talk to the listener of a slot. A small window is full more often.
static rdk_options options_for(int slot, uint64_t *dice) {
    return (rdk_options){.setup = slot == TCP_SLOT && !on_iwarp() ? RDK_SETUP_TCP : RDK_SETUP_CM,
                         .plain = is_plain(slot),
                         .recv_depth = is_plain(slot) || roll(dice, 4) ? 0 : 2 + (int)roll(dice, 8),
                         .spin_us = roll(dice, 2) ? RDK_OFF : 5,
                         .keepalive_ms = is_faulty() ? 100 : PATIENCE,
                         .connect_timeout_ms = PATIENCE,
                         .close_timeout_ms = PATIENCE};
}

// SIGUSR1 is blocked in the main thread, which the kernel would otherwise always choose.
static void mask_interruptions(int how) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(how, &set, NULL);
}

static pthread_t start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, run, argument), 0);
    return thread;
}

static void *send_thread(void *who) {
    send_all(who);
    return NULL;
}

// It has no cancellation point of its own before the end, so a cancel must wait that long.
static void *cancelled_send_thread(void *argument) {
    speaker *who = argument;
    send_all(who);
    who->has_sent_all = true;
    for (;;)
        pause();
    return NULL;
}

static void leave_quietly(int signal) {
    (void)signal;
    _exit(EXIT_SUCCESS);
}

// A child that overwrites its region, if it has one, must not change what the peer finds in the parent's.
static void fork_and_scribble(speaker *who) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        // A checker's allocator may be locked by a thread that the child lacks.
        if (!getenv("RDMAKIT_TEST_CHECKER"))
            CHECK_EQ(rdk_send(who->conn, "", 0, 0), RDK_EINVAL);
        signal(SIGSEGV, leave_quietly);
        if (who->mailbox)
            memset((uint8_t *)who->mailbox - MAILBOX_AT, 0xff, REGION_LEN);
        _exit(EXIT_SUCCESS);
    }
    int status;
    while (waitpid(child, &status, 0) != child)
        CHECK_EQ(errno, EINTR);
    CHECK_EQ(status, 0);
    book->forks++;
}

// Shares allocated memory, which a peer may map, or the heap's. Gives NULL after an injected fault.
static rdk_region *share_region(speaker *who, void *heap) {
    rdk_domain *domain = rdk_conn_domain(who->conn);
    rdk_region *region = NULL;
    int code = roll(&who->dice, 2) ? rdk_region_alloc(domain, REGION_LEN, all_rights(), &region)
                                   : rdk_region_register(domain, heap, REGION_LEN, all_rights(), &region);
    if (code < 0) {
        require_excuse(who->talk, "making a region", code);
        return NULL;
    }
    who->mailbox = (uint8_t *)rdk_region_data(region) + MAILBOX_AT;
    who->self->region = rdk_region_remote(region);
    who->self->has_region = true;
    return region;
}

static void converse(rdk_conn *conn, talk *talk, int role) {
    speaker listening = {conn, talk, &talk->ends[role], &talk->ends[!role], NULL, talk->seed + role, false};
    end *self = listening.self;
    if (talk->revokes) {
        (role == ACCEPTOR ? own_and_revoke : use_until_revoked)(&listening);
        rdk_close(conn);
        self->done = true;
        return;
    }
    void *heap = calloc(1, REGION_LEN);
    CHECK(heap);
    rdk_region *region = share_region(&listening, heap);
    speaker sending = listening;
    sending.dice = ~listening.dice;
    if (roll(&listening.dice, 2)) {
        bool cancels = roll(&listening.dice, 2);
        pthread_t thread = start_thread(cancels ? cancelled_send_thread : send_thread, &sending);
        if (roll(&listening.dice, 4) == 0)
            fork_and_scribble(&listening);
        if (cancels)
            pthread_cancel(thread);
        receive_all(&listening);
        pthread_join(thread, NULL);
        CHECK_EQ(sending.has_sent_all, cancels);
        book->cancels += cancels;
    } else {
        send_all(&sending);
        receive_all(&listening);
    }
    self->closing = true;
    int code = rdk_close(conn);
    if (code == 0)
        self->confirmed = self->sent;
    else if (!listening.peer->closing)
        require_excuse(talk, "rdk_close", code);
    rdk_region_close(region);
    free(heap);
    self->done = true;
}

// One end closes first: after all of the other's messages, or in the middle of them.
static talk *plan_talk(int slot, uint64_t *dice) {
    unsigned index = book->talk_count++;
    CHECK(index < MAX_TALKS);
    talk *talk = &book->talks[index];
    talk->seed = (uint64_t)roll(dice, UINT32_MAX) << 32 | index;
    talk->plain = is_plain(slot);
    talk->revokes = roll(dice, 4) == 0;
    talk->dialled = book->living[slot];
    for (int role = CONNECTOR; role <= ACCEPTOR; role++) {
        talk->ends[role].quota = roll(dice, roll(dice, 4) ? book->longest_talk : 10);
        talk->ends[role].wanted = UINT32_MAX;
    }
    uint32_t closer = roll(dice, 2), coming = talk->ends[!closer].quota;
    talk->ends[closer].wanted = roll(dice, 4) ? coming : roll(dice, coming + 1);
    talk->ends[CONNECTOR].life = own_life;
    return talk;
}

static void *dial(void *number) {
    uint64_t dice = book->seed << 32 ^ (uint64_t)own_life << 8 ^ (uintptr_t)number;
    mask_interruptions(SIG_UNBLOCK);
    for (;;) {
        while (book->calm)
            sleep_ms(2);
        int slot = (own_slot + 1 + (int)roll(&dice, WORKERS - 1)) % WORKERS;
        talk *talk = plan_talk(slot, &dice);
        uint32_t index = (uint32_t)(talk - book->talks);
        rdk_options options = options_for(slot, &dice);
        options.private_data = &index;
        options.private_data_len = sizeof index;
        rdk_conn *conn;
        int code = rdk_connect(address_of(test_host(), book->ports[slot]), &options, &conn);
        if (code == 0) {
            converse(conn, talk, CONNECTOR);
        } else {
            require_excuse(talk, "rdk_connect", code);
            talk->ends[CONNECTOR].done = true;
            sleep_ms(10);
        }
    }
    return NULL;
}

static void *answer(void *conn) {
    const void *data;
    uint32_t index;
    mask_interruptions(SIG_UNBLOCK);
    CHECK(rdk_conn_private_data(conn, &data) >= (ssize_t)sizeof index);
    memcpy(&index, data, sizeof index);
    CHECK(index < book->talk_count);
    talk *talk = &book->talks[index];
    CHECK_EQ(atomic_exchange(&talk->ends[ACCEPTOR].life, own_life), 0);
    converse(conn, talk, ACCEPTOR);
    return NULL;
}

static int open_listener(rdk_listener **listener, uint64_t dice) {
    rdk_options options = options_for(own_slot, &dice);
    rdk_domain *domain = NULL;
    int code = 0;
    if (own_slot == SHARING_SLOT && (code = rdk_domain_open(test_host(), NULL, &domain)) == 0)
        code = rdk_srq_create(domain, NULL, &options.srq);
    if (code == 0 || code == RDK_ENOTSUP)
        code = rdk_listen(address_of(test_host(), book->ports[own_slot]), &options, listener);
    rdk_srq_close(options.srq);
    rdk_domain_close(domain);
    return code;
}

static void interrupted(int signal) {
    (void)signal;
}

void work(int slot, unsigned life) {
    own_slot = slot;
    own_life = life;
    snprintf(process_label, sizeof process_label, "worker %d, life %u", slot, life);
    mask_interruptions(SIG_BLOCK);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = interrupted}, NULL);
    rdk_listener *listener;
    while (open_listener(&listener, book->seed + life) < 0) {
        CHECK(is_faulty());
        sleep_ms(10);
    }
    for (uintptr_t number = 0; number < DIALLERS; number++)
        start_thread(dial, (void *)number);
    for (;;) {
        rdk_conn *conn;
        if (rdk_accept(listener, RDK_FOREVER, &conn) == 0) {
            pthread_detach(start_thread(answer, conn));
        } else {
            CHECK(is_faulty());
            sleep_ms(10);
        }
    }
}
