/* Clocks, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS (1000 * NS_PER_US)
#define NS_PER_SEC (1000 * NS_PER_MS)
#define NS_PER_MINUTE (60 * NS_PER_SEC)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)
#define US_PER_SEC (NS_PER_SEC / NS_PER_US)

static inline uint64_t timespec_to_ns(struct timespec time) {
    return (uint64_t)time.tv_sec * NS_PER_SEC + (uint64_t)time.tv_nsec;
}

static inline struct timeval timeval_from_ns(uint64_t ns) {
    return (struct timeval){.tv_sec = (time_t)(ns / NS_PER_SEC),
                            .tv_usec = (long)(ns % NS_PER_SEC / NS_PER_US)};
}

/* Returns 0 for a clock that cannot be read, such as that of a process that is gone. */
static inline uint64_t clock_ns(clockid_t clock) {
    struct timespec time;

    return clock_gettime(clock, &time) < 0 ? 0 : timespec_to_ns(time);
}

static inline uint64_t monotonic_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

/* What the wall clock read at that monotonic time, if it has not been set since. */
static inline uint64_t realtime_of(uint64_t time_ns) {
    return time_ns + (clock_ns(CLOCK_REALTIME) - monotonic_ns());
}

/* The CPU time of all of a process's threads, or 0 if it is gone. Never waits for the process. */
static inline uint64_t process_cpu_ns(pid_t pid) {
    clockid_t clock;

    return clock_getcpuclockid(pid, &clock) == 0 ? clock_ns(clock) : 0;
}
