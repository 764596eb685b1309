#include <malloc.h>

#include "base/clock.h"
#include "base/macro.h"
#include "daemon/service/trimmer.h"

#define INTERVAL_MIN_NS NS_PER_SEC
/* Trimming walks all that is free, so a large heap is trimmed less often. */
#define INTERVAL_PER_COST 200

static int arm(struct event *timer, uint64_t cost_ns) {
    struct timeval delay = timeval_from_ns(MAX(INTERVAL_MIN_NS, cost_ns * INTERVAL_PER_COST));

    return evtimer_add(timer, &delay);
}

static void on_timer(int fd, short what, void *timer) {
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    malloc_trim(0);
    (void)arm(timer, clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
}

struct event *trimmer_new(struct event_base *loop) {
    struct event *timer = evtimer_new(loop, on_timer, event_self_cbarg());

    if (timer && arm(timer, 0) < 0)
        event_free(TAKE_PTR(timer));
    return timer;
}
