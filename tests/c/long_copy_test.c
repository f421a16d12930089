// While one thread copies a long message out of the library, another can use the connection. A page fault
// holds the copy for as long as that takes.
#include "serving.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>

enum { LEN = 4 << 20 };

static char *buffer;
static sem_t is_held, has_sent;

static void hold_the_copy(int signal) {
    (void)signal;
    sem_post(&is_held);
    CHECK_EQ(sem_timedwait(&has_sent, &(struct timespec){time(NULL) + PATIENCE / 4000, 0}), 0);
    CHECK_EQ(mprotect(buffer, LEN, PROT_READ | PROT_WRITE), 0);
}

static void *send_meanwhile(void *conn) {
    CHECK_EQ(sem_wait(&is_held), 0);
    CHECK_OK(rdk_send(conn, NULL, 0, 0));
    sem_post(&has_sent);
    return NULL;
}

static void receiver(side *self) {
    rdk_conn *conn = join(self);
    buffer = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_EQ(mprotect(buffer, LEN / 2, PROT_NONE), 0);
    signal(SIGSEGV, hold_the_copy);
    sem_init(&is_held, 0, 0), sem_init(&has_sent, 0, 0);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, send_meanwhile, conn), 0);

    CHECK_EQ(rdk_peek(conn, PATIENCE), LEN);
    CHECK_EQ(rdk_recv(conn, buffer, LEN, 0), LEN);
    CHECK_PATTERN(buffer, LEN, 1);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    part(self, conn);
}

static void sender(side *self) {
    rdk_conn *conn = join(self);
    SEND_PATTERN(conn, LEN, 1);
    CHECK_EQ(rdk_recv(conn, NULL, 0, PATIENCE), 0);
    part(self, conn);
}

void test(void) {
    if (getenv("RDMAKIT_TEST_CHECKER"))
        skip("a memory checker takes the fault for an error");
    run_pair(BY_CM | FRAMED, receiver, sender);
}
