/* What a thread was doing when it was sampled. BPF shares this. */
#pragma once

typedef enum ThreadState {
    THREAD_RUNNING,
    THREAD_RUNNABLE, /* it waits for a CPU */
    THREAD_SLEEPING,
    THREAD_DISK_WAIT, /* uninterruptible: D in ps */
    THREAD_STOPPED,   /* by a signal or a debugger */
    THREAD_STATE_COUNT,
} ThreadState;
