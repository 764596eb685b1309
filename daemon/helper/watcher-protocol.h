/* What the daemon asks of profd-watcher, which looks at threads that are not running. It serves one session.
 */
#pragma once

#include <stdint.h>

#include "daemon/bpf/watcher.h"

typedef enum WatcherOperation {
    /* Fails with -EOPNOTSUPP if this kernel cannot do it. */
    WATCHER_PREPARE,
    /* Looks at each tick of the next few milliseconds, or for a frequency of 0 once.
     * Request: WatchRequest, then to its end sorted u32 pids.
     * Reply: WatchReply, then to its end Parts, each with what follows it. */
    WATCHER_WATCH,
    /* Request: u32 uid, or IDENTITY_NO_OWNER for all. Reply: a Resident for each such thread. */
    WATCHER_CENSUS,
    WATCHER_OPERATION_COUNT,
} WatcherOperation;

typedef struct WatchRequest {
    uint64_t sequence;     /* unless it is one more than the last, no thread is taken to be known */
    uint64_t next_tick_ns; /* from the last reply that arrived; or 0 */
    uint64_t budget_bytes;
    uint32_t frequency;
    uint32_t mode; /* WatchMode */
} WatchRequest;

typedef struct WatchReply {
    uint64_t n_passes;
    uint64_t n_ticks;  /* that they stand for */
    uint64_t n_missed; /* ticks for which some threads, or all, are not counted */
    uint64_t next_tick_ns;
} WatchReply;

/* How long WATCHER_WATCH goes on. A process that is new to a session waits that long to be watched. */
#define WATCH_JOB_NS (20 * UINT64_C(1000000))
