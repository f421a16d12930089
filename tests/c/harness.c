// A test's start, its checks and its surroundings.
#include "harness.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <time.h>

enum { TEST_SECONDS = 240 };

char process_label[64] = "main";

void fail_at(place at, const char *format, ...) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    char finding[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding, sizeof finding, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: [%s] %s %s\n    rdk_last_error: %s\n", at.file, at.line, process_label, at.text,
            finding, rdk_last_error());
    _exit(EXIT_FAILURE);
}

void skip(const char *reason) {
    printf("SKIP: %s\n", reason);
    exit(EXIT_SKIP);
}

void check_equal(place at, long long got, long long wanted) {
    if (got != wanted)
        fail_at(at, "is %lld, not %lld", got, wanted);
}

ssize_t check_ok(place at, ssize_t result) {
    if (result < 0)
        fail_at(at, "failed with %zd (%s)", result, rdk_strerror((int)result));
    return result;
}

void check_fails(place at, ssize_t result, int code, const char *words) {
    if (result != code)
        fail_at(at, "gave %zd, not %d (%s)", result, code, rdk_strerror(code));
    if (!strstr(rdk_last_error(), words))
        fail_at(at, "failed without saying \"%s\"", words);
}

void check_contains(place at, const char *text, const char *words) {
    if (!text || !strstr(text, words))
        fail_at(at, "is \"%s\", which lacks \"%s\"", text ? text : "(null)", words);
}

static uint64_t pattern_word(uint64_t seed, size_t offset) {
    uint64_t word = (seed + 1) * 0x9e3779b97f4a7c15u + offset;
    word = (word ^ word >> 31) * 0xd6e8feb86659fd93u;
    return word ^ word >> 32;
}

void fill_pattern(void *data, size_t len, uint64_t seed) {
    size_t offset = 0;
    for (; len - offset >= 8; offset += 8)
        memcpy((char *)data + offset, &(uint64_t){pattern_word(seed, offset)}, 8);
    memcpy((char *)data + offset, &(uint64_t){pattern_word(seed, offset)}, len - offset);
}

void *new_pattern(size_t len, uint64_t seed) {
    void *data = malloc(len ? len : 1);
    CHECK(data);
    fill_pattern(data, len, seed);
    return data;
}

void check_pattern(place at, const void *data, size_t len, uint64_t seed) {
    const uint8_t *got = data;
    uint8_t *wanted = new_pattern(len, seed);
    if (memcmp(got, wanted, len) != 0) {
        size_t i = 0;
        while (i < len - 1 && got[i] == wanted[i])
            i++;
        fail_at(at, "has %#x, not %#x, at byte %zu of %zu", got[i], wanted[i], i, len);
    }
    free(wanted);
}

void send_pattern(place at, rdk_conn *conn, size_t len, uint64_t seed) {
    void *data = new_pattern(len, seed);
    check_equal(at, rdk_send(conn, data, len, PATIENCE), 0);
    free(data);
}

void recv_pattern(place at, rdk_conn *conn, size_t len, uint64_t seed) {
    const uint8_t fence = 0xa5;
    uint8_t *buffer = calloc(len + 1, 1);
    CHECK(buffer);
    buffer[len] = fence;
    check_equal(at, rdk_recv(conn, buffer, len, PATIENCE), (long long)len);
    check_pattern(at, buffer, len, seed);
    if (buffer[len] != fence)
        fail_at(at, "wrote past its buffer of %zu bytes", len);
    free(buffer);
}

bool on_real_device(void) {
    return getenv("RDMAKIT_TEST_HOST") != NULL;
}

void need_guest(void) {
    if (!on_real_device() || access("/run/rxe-guest/job", F_OK) != 0)
        skip("it changes its machine, so it runs only in the Soft-RoCE guest");
}

const char *test_host(void) {
    return on_real_device() ? getenv("RDMAKIT_TEST_HOST") : "127.0.0.1";
}

const char *test_host6(void) {
    if (on_real_device())
        return getenv("RDMAKIT_TEST_HOST6");
    struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int probe = socket(AF_INET6, SOCK_STREAM, 0);
    bool has_ipv6 = probe >= 0 && bind(probe, (struct sockaddr *)&loopback, sizeof loopback) == 0;
    CHECK(has_ipv6 || errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL);
    close(probe);
    return has_ipv6 ? "::1" : NULL;
}

const char *test_host_name(void) {
    return on_real_device() ? getenv("RDMAKIT_TEST_NAME") : "localhost";
}

const char *address_of(const char *host, int port) {
    static _Thread_local char address[300];
    snprintf(address, sizeof address, strchr(host, ':') ? "[%s]:%d" : "%s:%d", host, port);
    return address;
}

int free_port(void) {
    // The socket stays bound. As it never listens, a listener with SO_REUSEADDR can share its port.
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t len = sizeof address;
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK_EQ(bind(holder, (struct sockaddr *)&address, len), 0);
    CHECK_EQ(setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    CHECK_EQ(getsockname(holder, (struct sockaddr *)&address, &len), 0);
    return ntohs(address.sin_port);
}

int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

void sleep_ms(int ms) {
    struct timespec left = {ms / 1000, ms % 1000 * 1000000L};
    while (nanosleep(&left, &left) != 0)
        CHECK_EQ(errno, EINTR);
}

void *run_on_small_stack(void *(*run)(void *), void *argument) {
    // A checker pads every frame, and adds its own.
    size_t size = getenv("RDMAKIT_TEST_CHECKER") ? 3 * PTHREAD_STACK_MIN : PTHREAD_STACK_MIN;
    pthread_attr_t attributes;
    pthread_t thread;
    void *result;
    pthread_attr_init(&attributes);
    CHECK_EQ(pthread_attr_setstacksize(&attributes, size), 0);
    CHECK_EQ(pthread_create(&thread, &attributes, run, argument), 0);
    CHECK_EQ(pthread_join(thread, &result), 0);
    pthread_attr_destroy(&attributes);
    return result;
}

bool has_profile(void) {
    const char *profile = getenv("RDMAKIT_SOFT_PROFILE");
    return !on_real_device() && profile && *profile;
}

bool on_iwarp(void) {
    return has_profile() && strcmp(getenv("RDMAKIT_SOFT_PROFILE"), "iwarp") == 0;
}

void skip_on_iwarp(const char *feature) {
    char reason[100];
    snprintf(reason, sizeof reason, "iWARP has no %s", feature);
    if (on_iwarp())
        skip(reason);
}

unsigned all_rights(void) {
    return RDK_REMOTE_READ | RDK_REMOTE_WRITE | (on_iwarp() ? 0 : RDK_REMOTE_ATOMIC);
}

void use_profile(const char *profile, const char *limits) {
    if (on_real_device())
        skip("only the embedded device has profiles, limits and faults");
    setenv("RDMAKIT_SOFT_PROFILE", profile, true);
    setenv("RDMAKIT_SOFT_LIMIT", limits, true);
    unsetenv("RDMAKIT_SOFT_FAULT");
}

static void add_to_list(const char *variable, const char *items) {
    const char *list = getenv(variable);
    char *longer;
    CHECK(asprintf(&longer, "%s,%s", list ? list : "", items) > 0);
    setenv(variable, longer, true);
    free(longer);
}

void add_limits(const char *limits) {
    add_to_list("RDMAKIT_SOFT_LIMIT", limits);
}

void add_fault(const char *fault) {
    add_to_list("RDMAKIT_SOFT_FAULT", fault);
}

static void time_is_up(int signal) {
    (void)signal;
    fail_at(HERE("the test"), "took more than %d s", TEST_SECONDS);
}

int main(void) {
    char fabric[64];
    snprintf(fabric, sizeof fabric, "test-%d-%lld", getpid(), (long long)now_ms());
    setenv("RDMAKIT_SOFT_FABRIC", fabric, true);
    setenv("RDMAKIT_DEVICE", on_real_device() ? "hardware" : "soft", false);
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGPIPE, SIG_DFL); // so that one from the library fails any test
    signal(SIGALRM, time_is_up);
    alarm(TEST_SECONDS);
    test();
    return EXIT_SUCCESS;
}
