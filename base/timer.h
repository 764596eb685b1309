/* libevent's timers, in nanoseconds. */
#pragma once

#include <event2/event.h>

#include "base/clock.h"
#include "base/macro.h"

/* Replaces an earlier time. A persistent event goes on at that interval. Returns 0 or -ENOMEM. */
static inline int timer_arm(struct event *timer, uint64_t delay_ns) {
    struct timeval delay = timeval_from_ns(delay_ns);

    return event_add(timer, &delay) < 0 ? -ENOMEM : 0;
}

/* The time is monotonic. Even one that has passed lets the loop poll first. */
static inline int timer_arm_at(struct event *timer, uint64_t time_ns) {
    return timer_arm(timer, time_ns - MIN(time_ns, monotonic_ns()));
}

/* Returns a timer that is running, or NULL. */
static inline struct event *ticker_new(struct event_base *loop, uint64_t interval_ns,
                                       event_callback_fn callback, void *userdata) {
    struct event *ticker = event_new(loop, -1, EV_PERSIST, callback, userdata);

    if (ticker && timer_arm(ticker, interval_ns) < 0)
        event_free(TAKE_PTR(ticker));
    return ticker;
}

static inline void event_drop(struct event **event) {
    if (*event)
        event_free(TAKE_PTR(*event));
}
