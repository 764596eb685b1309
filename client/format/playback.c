#include "client/format/playback.h"

int playback_init(Playback *playback, const Profile *profile) {
    _cleanup_(freep) uint64_t *n_timed = calloc(profile->stacks.n + 1, sizeof(uint64_t));

    if (!n_timed || VEC_RESERVE(playback, profile->timeline.n + profile->stacks.n) < 0)
        return -ENOMEM;

    /* The counts decide, should a file's timeline have more. */
    VEC_FOREACH(sample, &profile->timeline) {
        const ProfileStack *stack = &profile->stacks.items[sample->stack];
        uint64_t rest = stack->count - n_timed[sample->stack];

        if (rest) {
            uint64_t count = 1 + MIN(sample->extra, rest - 1);

            n_timed[sample->stack] += count;
            playback->items[playback->n++] = (Run){stack, sample, count};
        }
    }
    VEC_FOREACH(stack, &profile->stacks) {
        uint64_t rest = stack->count - n_timed[stack - profile->stacks.items];

        if (rest)
            playback->items[playback->n++] = (Run){stack, NULL, rest};
    }
    return 0;
}
