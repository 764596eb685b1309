/* What profd-watcher and its BPF program agree on. */
#pragma once

#include "daemon/bpf/shared.h"

#define WATCHED_PIDS_MAX 4096
#define STILL_MAX 8192
/* Going to one thread alone costs about as much as passing over this many. */
#define THREADS_PER_RECALL 16
#define RECALLS_MAX (STILL_MAX / THREADS_PER_RECALL)
/* The program stops to have the arena emptied when that has less room than the largest sample takes. */
#define ARENA_FULL_BYTES (256 * 1024UL)
#define ARENA_BYTES (ARENA_FULL_BYTES + 2 * STACK_COPY_MAX_BYTES + 256 * 1024UL)

typedef enum WatchMode {
    WATCH_WAITING, /* the threads that are not running */
    WATCH_ALL,     /* the running ones too, without their stacks */
    WATCH_CENSUS,  /* only a Resident for each thread of a user */
} WatchMode;

typedef struct Resident {
    Identity identity;
    __u32 pid, tid;
    char process_comm[COMM_SIZE], comm[COMM_SIZE];
} Resident;

/* A thread on the roll that the iterator has to look at again. */
typedef struct Recall {
    __u32 place, tid;
} Recall;

typedef struct Pass {
    /* From the watcher. */
    /* Counts the whole passes. A thread that was reported in or since the one before, and has not run, is
     * only listed as still. */
    __u64 number;
    __u64 weight;
    __u64 budget_bytes;
    __u32 mode;
    __u32 is_thorough;            /* also look for what others can change about a thread that has not run */
    __u32 uid;                    /* for a census; IDENTITY_NO_OWNER for all */
    __u32 n_pids;                 /* 0 if the iterator chooses the process */
    __u32 pids[WATCHED_PIDS_MAX]; /* sorted */

    /* See roll.bpf.h. */
    __u32 n_enrolled, is_recall;
    __u32 place; /* for the next thread that the iterator meets */
    __u32 n_called, n_recalls;
    Recall recalls[RECALLS_MAX];

    /* From the program. */
    __u32 n_still;
    __u32 still[STILL_MAX];
    __u64 arena_size;
    __u8 arena[ARENA_BYTES + sizeof(Part) + PIECE_MAX_BYTES];
} Pass;
