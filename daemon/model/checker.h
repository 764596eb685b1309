/* Stands in for what the perf sampler lacks.
 *
 * Its samples carry no credentials. The checker reads a thread's from /proc after the sample, and vouches for
 * them only if the process has not executed anything since and they equal what the check before had found.
 *
 * And its copy of a stack ends at the first page that was never touched. Reading such pages from outside maps
 * the shared zero page there, which costs the process nothing, and lets later copies get past. */
#pragma once

#include "daemon/model/scanner.h"

typedef enum Verdict {
    VERDICT_PENDING,
    VERDICT_VOUCHED,
    VERDICT_UNKNOWN,
} Verdict;

typedef struct Sighting {
    Process *process;
    uint32_t tid;
    uint32_t n_execs;
    uint64_t time_ns;
} Sighting;

/* While it is pending, the waiter waits, and must hold a reference to the process. */
Verdict checker_identify(Scanner *scanner, const Sighting *sighting, Waiter *waiter, Identity *ret);

/* Best effort, and rate-limited. */
void checker_touch_stack(Scanner *scanner, const Sighting *sighting, uint64_t address, uint64_t size);
