#include "client/format/playback.h"
#include "base/clock.h"
#include "client/format/counting.h"

static uint64_t first_time_us(const ProfileSample *sample, uint64_t count, uint64_t period_ns) {
    uint64_t earlier_ns;

    if (__builtin_mul_overflow(count - 1, period_ns, &earlier_ns))
        return 0;
    return sample->time_us - MIN(sample->time_us, earlier_ns / NS_PER_US);
}

int playback_init(Playback *playback, const Profile *profile) {
    _cleanup_(freep) uint64_t *n_timed = calloc(profile->stacks.n + 1, sizeof(uint64_t));
    uint64_t period_ns = profile_period_ns(profile);

    if (!n_timed || VEC_RESERVE(playback, profile->timeline.n + profile->stacks.n) < 0)
        return -ENOMEM;

    /* The counts decide, should a file's timeline have more. */
    VEC_FOREACH(sample, &profile->timeline) {
        const ProfileStack *stack = &profile->stacks.items[sample->stack];
        uint64_t rest = stack->count - n_timed[sample->stack];

        if (rest) {
            uint64_t count = 1 + MIN(sample->extra, rest - 1);

            n_timed[sample->stack] += count;
            playback->items[playback->n++] =
                (Run){stack, sample, first_time_us(sample, count, period_ns), count};
        }
    }
    VEC_FOREACH(stack, &profile->stacks) {
        uint64_t rest = stack->count - n_timed[stack - profile->stacks.items];

        if (rest)
            playback->items[playback->n++] = (Run){stack, .count = rest};
    }
    return 0;
}
