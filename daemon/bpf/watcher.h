/* What profd-watcher and its BPF program agree on. */
#pragma once

#include "daemon/bpf/shared.h"

#define WATCHED_PIDS_MAX 4096
#define STILL_MAX 8192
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

typedef struct Pass {
    /* From the watcher. */
    __u64
        number; /* a thread that was reported in the pass before, and has not run, is only listed as still */
    __u64 weight;
    __u64 budget_bytes;
    __u32 mode;
    __u32 is_thorough;            /* also look for what others can change about a thread that has not run */
    __u32 uid;                    /* for a census; IDENTITY_NO_OWNER for all */
    __u32 n_pids;                 /* 0 if the iterator chooses the process */
    __u32 pids[WATCHED_PIDS_MAX]; /* sorted */

    /* From the program. */
    __u32 n_still;
    __u32 still[STILL_MAX];
    __u64 arena_size;
    __u8 arena[ARENA_BYTES + sizeof(Part) + PIECE_MAX_BYTES];
} Pass;
