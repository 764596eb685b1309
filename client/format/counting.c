#include <inttypes.h>

#include "base/clock.h"
#include "client/format/counting.h"

/* Larger counts are abbreviated. */
#define FIGURE_MAX 9999999

const StateInfo state_infos[THREAD_STATE_COUNT] = {
    [THREAD_RUNNING] = {"running", "[running]"},    [THREAD_RUNNABLE] = {"waiting for a CPU", "[runnable]"},
    [THREAD_SLEEPING] = {"sleeping", "[sleeping]"}, [THREAD_DISK_WAIT] = {"in disk wait", "[disk-wait]"},
    [THREAD_STOPPED] = {"stopped", "[stopped]"},
};

static const struct {
    const char *singular, *heading, *time_name;
} wordings[EVENT_COUNT] = {
    [EVENT_CPU_CLOCK] = {"sample", "Samples", "CPU time"},
    [EVENT_WALL_CLOCK] = {"sample", "Samples", "Thread time"},
    [EVENT_OFF_CPU] = {"sample", "Samples", "Off-CPU time"},
    [EVENT_PAGE_FAULTS] = {"page fault", "Faults", NULL},
    [EVENT_MAJOR_FAULTS] = {"major fault", "Faults", NULL},
    [EVENT_CONTEXT_SWITCHES] = {"context switch", "Switches", NULL},
    [EVENT_CYCLES] = {"cycle", "Cycles", NULL},
    [EVENT_INSTRUCTIONS] = {"instruction", "Instrs", NULL},
    [EVENT_CACHE_MISSES] = {"cache miss", "Misses", NULL},
    [EVENT_BRANCH_MISSES] = {"branch miss", "Misses", NULL},
    [EVENT_SNAPSHOT] = {"thread", "Threads", NULL},
};

int state_from_frame(const char *name) {
    for (int state = 0; state < THREAD_STATE_COUNT; state++)
        if (streq(name, state_infos[state].frame))
            return state;
    return -ENOENT;
}

/* Folded stacks can have states without naming an event. */
static bool has_waiting_stack(const Profile *profile) {
    VEC_FOREACH(stack, &profile->stacks)
        if (stack->state != THREAD_RUNNING)
            return true;
    return false;
}

Counting counting_for(Event event) {
    const EventInfo *info = &event_infos[event];

    return (Counting){
        .event = info,
        .has_states = info->has_states,
        .has_only_waits = event == EVENT_CONTEXT_SWITCHES,
        .of_events = info->kind == EVENT_KIND_SOFTWARE || info->kind == EVENT_KIND_HARDWARE,
        .singular = wordings[event].singular,
        .plural = info->noun,
        .heading = wordings[event].heading,
        .quantity = info->kind == EVENT_KIND_TIME ? "time" : "count",
        .time_name = wordings[event].time_name,
    };
}

Counting counting_of(const Profile *profile) {
    const char *name = profile_string(profile, profile->info.event);
    /* That is what pprof calls it. */
    int known = streq(name, "cpu") ? EVENT_CPU_CLOCK : event_from_name(name);
    Counting counting = counting_for(known >= 0                   ? (Event)known
                                     : has_waiting_stack(profile) ? EVENT_WALL_CLOCK
                                                                  : EVENT_CPU_CLOCK);

    if (known < 0)
        counting.event = NULL;
    /* Other tools count the samples of an event, and give the events in each as the period. */
    if (counting.of_events && profile->info.period > 1) {
        counting.of_events = false;
        counting.singular = "sample";
        counting.plural = "samples";
        counting.heading = "Samples";
    }
    return counting;
}

Phrase counting_phrase(const Counting *counting, uint64_t count) {
    return human_count(count, counting->singular, counting->plural);
}

Phrase counting_figure(uint64_t count) {
    const char *prefix = "MGTPE";
    double value = (double)count / 1e6;
    Phrase figure;

    while (value >= 999.95) {
        value /= 1000;
        prefix++;
    }
    if (count <= FIGURE_MAX)
        snprintf(figure.text, sizeof(figure.text), "%" PRIu64, count);
    else
        snprintf(figure.text, sizeof(figure.text), "%#.4g%c", value, *prefix);
    return figure;
}

uint64_t profile_samples_taken(const Profile *profile) {
    uint64_t count = profile_totals(profile).samples;

    return profile->info.taken && counting_of(profile).of_events ? MIN(profile->info.taken, count) : count;
}

double profile_sample_weight(const Profile *profile) {
    uint64_t count = profile_totals(profile).samples, taken = profile->info.taken;

    return taken && taken < count ? (double)count / (double)taken : 1;
}

void profile_count_states(const Profile *profile, uint64_t counts[THREAD_STATE_COUNT]) {
    memset(counts, 0, THREAD_STATE_COUNT * sizeof(*counts));
    VEC_FOREACH(stack, &profile->stacks)
        counts[stack->state] += stack->count;
}

uint64_t profile_period_ns(const Profile *profile) {
    return streq(profile_string(profile, profile->info.unit), "nanoseconds") ? profile->info.period : 0;
}

Phrase profile_time_of(const Profile *profile, uint64_t count) {
    uint64_t ns;

    return human_span(__builtin_mul_overflow(count, profile->info.period, &ns) ? UINT64_MAX / NS_PER_US
                                                                               : ns / NS_PER_US);
}

void put_sampling(Buffer *out, const Profile *profile) {
    const ProfileInfo *info = &profile->info;

    if (info->event) {
        put_inert(out, profile_string(profile, info->event));
        buffer_put_text(out, counting_of(profile).of_events ? " at up to " : " at ");
    }
    buffer_printf(out, "%" PRIu32 " Hz", info->frequency);
    if (info->sampler) {
        buffer_put_text(out, ", ");
        put_inert(out, profile_string(profile, info->sampler));
        buffer_put_text(out, " sampler");
    }
}

void put_state_shares(Buffer *out, const Profile *profile) {
    uint64_t counts[THREAD_STATE_COUNT], all = profile_totals(profile).samples;
    const char *separator = "";

    profile_count_states(profile, counts);
    for (ThreadState state = 0; state < THREAD_STATE_COUNT; state++)
        if (counts[state]) {
            buffer_printf(out, "%s%.1f%% %s", separator, percent_of(counts[state], all),
                          state_infos[state].words);
            separator = ", ";
        }
}
