/* What the event loop hands over to be stored: the named and counted stacks of a stretch of time. That is a
 * whole slice, unless a query has asked for the present before the slice was over. */
#pragma once

#include "base/buffer.h"
#include "daemon/recorder/subject.h"
#include "proto/profile.h"

/* The samples for which one user pays. */
typedef struct Share {
    uint32_t account;
    Subjects subjects;
    /* It knows a sample's task and CPU only by number: see the two functions below. */
    Profile *profile;
} Share;

/* What held while the samples were taken. */
typedef struct Conditions {
    uint32_t frequency, n_cpus;
    const char *sampler; /* static */
    Buffer policy;       /* see policy.h */
} Conditions;

/* Times are on CLOCK_BOOTTIME. */
typedef struct Batch {
    uint64_t start_us, duration_us;
    bool ends_slice;
    uint64_t n_lost, n_throttled;
    Conditions conditions;
    VEC(Share) shares;
} Batch;

static inline uint32_t share_subject(const Share *share, const ProfileStack *stack) {
    return share->profile->threads.items[stack->thread].tid;
}

static inline uint32_t share_cpu(const Share *share, const ProfileStack *stack) {
    return share->profile->processes.items[share->profile->threads.items[stack->thread].process].pid;
}

static inline void batch_deinit(Batch *batch) {
    VEC_FOREACH(share, &batch->shares) {
        subjects_deinit(&share->subjects);
        profile_free(share->profile);
    }
    vec_deinit(&batch->shares);
    buffer_deinit(&batch->conditions.policy);
}
