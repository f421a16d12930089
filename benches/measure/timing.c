// The clock: warm-up, slices and their statistics.
#include "measure.h"

#include <stdlib.h>
#include <time.h>

// The median is taken over slices of about this length, or of one step if that takes longer.
enum { SLICE_NS = 10000, MAX_SLICES = 1 << 20 };

static const double WARM_UP_SHARE = 0.2;

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

// In an emulated guest the system clock costs microseconds, and the CPU's counter does not.
static uint64_t ticks(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return now_ns();
#endif
}

static void settle(const struct workload *work) {
    if (work->settle)
        work->settle(work->state);
}

// callgrind counts what runs inside this function, which it finds by name.
__attribute__((noinline)) void counted_steps(const struct workload *work, uint64_t count) {
    work->steps(work->state, count);
    settle(work);
}

static struct timing measure_count(const struct workload *work, uint64_t count) {
    work->steps(work->state, count * WARM_UP_SHARE + 1);
    settle(work);
    uint64_t start = now_ns();
    counted_steps(work, count);
    double operations = (double)count * work->operations_per_step;
    double mean_ns = (now_ns() - start) / operations;
    return (struct timing){operations, mean_ns, mean_ns};
}

struct pace {
    uint64_t steps_per_slice;
    double ticks_per_ns;
};

static struct pace warm_up(const struct workload *work, double seconds) {
    // The first step takes the page faults, which would spoil the estimate.
    work->steps(work->state, 1);
    settle(work);
    uint64_t start = now_ns(), first_tick = ticks(), steps = 0, elapsed;
    do {
        uint64_t more = steps / 4 + 1;
        work->steps(work->state, more);
        steps += more;
        elapsed = now_ns() - start;
    } while (elapsed < seconds * 1e9);
    struct pace pace = {steps * SLICE_NS / elapsed + 1, (double)(ticks() - first_tick) / elapsed};
    settle(work);
    return pace;
}

static int ascending(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static struct timing measure_slices(struct workload work, double seconds) {
    uint64_t *slice_ticks = malloc(MAX_SLICES * sizeof *slice_ticks);
    if (!slice_ticks)
        abort();
    struct pace pace = warm_up(&work, seconds * WARM_UP_SHARE);
    uint64_t start = now_ns(), first_tick = ticks(), tick = first_tick, slices = 0;
    uint64_t last_tick = first_tick + (uint64_t)(seconds * 1e9 * pace.ticks_per_ns);
    do {
        work.steps(work.state, pace.steps_per_slice);
        uint64_t before = tick;
        tick = ticks();
        slice_ticks[slices++ % MAX_SLICES] = tick - before;
    } while (tick < last_tick);
    settle(&work);
    double elapsed = now_ns() - start, ns_per_tick = elapsed / (ticks() - first_tick);

    size_t kept = slices < MAX_SLICES ? slices : MAX_SLICES;
    qsort(slice_ticks, kept, sizeof *slice_ticks, ascending);
    double per_slice = (double)pace.steps_per_slice * work.operations_per_step;
    uint64_t median_ticks = slice_ticks[kept / 2];
    free(slice_ticks);
    return (struct timing){
        .operations = slices * per_slice,
        .mean_ns = elapsed / (slices * per_slice),
        .median_ns = median_ticks * ns_per_tick / per_slice,
    };
}

static void work_until_both(const struct workload *work, atomic_int *arrived) {
    for (++*arrived; *arrived < 2;)
        work->steps(work->state, 1);
    settle(work);
}

struct timing measure(const struct run *run, struct workload work) {
    if (run->overlap)
        work_until_both(&work, &run->overlap->begun);
    struct timing timing = run->count ? measure_count(&work, run->count) : measure_slices(work, run->seconds);
    if (run->overlap)
        work_until_both(&work, &run->overlap->ended);
    return timing;
}

struct timing measure_for(double seconds, struct workload work) {
    return measure(&(struct run){.seconds = seconds}, work);
}
