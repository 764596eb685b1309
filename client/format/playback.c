#include "client/format/playback.h"

int playback_init(Playback *playback, const Profile *profile) {
    _cleanup_(freep) uint64_t *n_timed = calloc(profile->stacks.n + 1, sizeof(uint64_t));

    if (!n_timed || VEC_RESERVE(playback, profile->timeline.n + profile->stacks.n) < 0)
        return -ENOMEM;

    /* The counts decide, should a file's timeline have more. */
    VEC_FOREACH(sample, &profile->timeline) {
        const ProfileStack *stack = &profile->stacks.items[sample->stack];

        if (n_timed[sample->stack] < stack->count) {
            n_timed[sample->stack]++;
            playback->items[playback->n++] = (Run){stack, sample, 1};
        }
    }
    VEC_FOREACH(stack, &profile->stacks) {
        uint64_t rest = stack->count - n_timed[stack - profile->stacks.items];

        if (rest)
            playback->items[playback->n++] = (Run){stack, NULL, rest};
    }
    return 0;
}

uint64_t profile_period_ns(const Profile *profile) {
    return streq(profile_string(profile, profile->info.unit), "nanoseconds") ? profile->info.period : 0;
}
