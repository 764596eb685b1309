#include <malloc.h>
#include <sys/resource.h>

#include "base/macro.h"
#include "base/timer.h"
#include "daemon/service/trimmer.h"

#define INTERVAL_BUSY_NS NS_PER_SEC
#define INTERVAL_CALM_NS (5 * NS_PER_SEC)
/* Trimming walks all that is free, so a large heap is trimmed less often. */
#define INTERVAL_PER_COST 200

/* What one slice of history frees, the next one needs, and would have to fault in again. So a daemon that
 * neither grows by this much nor works this long between two looks is seldom trimmed. */
#define GROWTH_MIN_BYTES (2 * MIB)
#define WORK_MIN_NS (30 * NS_PER_MS)
#define UNTRIMMED_MAX_NS NS_PER_MINUTE
/* What kept it busy may be freed later, without any sign. So the trims thin out with the time since then. */
#define UNTRIMMED_PER_CALM 4

struct Trimmer {
    struct event *timer;
    uint64_t busy_ns;       /* when it last was */
    uint64_t due_ns;        /* for the next trim, however calm it is */
    uint64_t touched_bytes; /* as of the last trim */
    uint64_t cpu_ns;        /* as of the last look */
};

/* All the memory that has ever been faulted in. */
static uint64_t touched_bytes(void) {
    struct rusage usage = {};

    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)usage.ru_minflt * (uint64_t)getpagesize();
}

static void on_timer(int fd, short what, void *userdata) {
    Trimmer *trimmer = userdata;
    uint64_t now_ns = monotonic_ns(), start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), touched = touched_bytes();
    bool is_busy =
        touched - trimmer->touched_bytes >= GROWTH_MIN_BYTES || start_ns - trimmer->cpu_ns >= WORK_MIN_NS;

    if (is_busy || now_ns >= trimmer->due_ns) {
        malloc_trim(0);
        trimmer->touched_bytes = touched;
        trimmer->busy_ns = is_busy ? now_ns : trimmer->busy_ns;
        trimmer->due_ns = now_ns + MIN((now_ns - trimmer->busy_ns) * UNTRIMMED_PER_CALM, UNTRIMMED_MAX_NS);
    }
    trimmer->cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    (void)timer_arm(trimmer->timer, MAX(is_busy ? INTERVAL_BUSY_NS : INTERVAL_CALM_NS,
                                        (trimmer->cpu_ns - start_ns) * INTERVAL_PER_COST));
}

Trimmer *trimmer_new(struct event_base *loop) {
    Trimmer *trimmer = calloc(1, sizeof(*trimmer));

    if (trimmer && (!(trimmer->timer = evtimer_new(loop, on_timer, trimmer)) ||
                    timer_arm(trimmer->timer, INTERVAL_BUSY_NS) < 0))
        trimmer_free(TAKE_PTR(trimmer));
    return trimmer;
}

void trimmer_free(Trimmer *trimmer) {
    if (trimmer && trimmer->timer)
        event_free(trimmer->timer);
    free(trimmer);
}
