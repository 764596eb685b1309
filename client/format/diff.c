/* Noise is told from change by a G-test (a likelihood ratio) on each function's two counts: of two Poisson
 * rates if the lengths are times, and of two proportions if they are numbers of samples. The p-value is taken
 * as exp(-G/2), which lies above the chi-squared tail and so allows for small counts, and is corrected for
 * the number of tests (Bonferroni). flamegraph/tree.js applies the same test to stacks. */
#include <math.h>

#include "client/format/coverage.h"
#include "client/format/diff.h"

/* Keeps a growth of exactly the limit from passing it by a rounding error. */
#define PERCENT_EPSILON 1e-9

const char *const measure_names[MEASURE_COUNT] = {[MEASURE_SELF] = "self", [MEASURE_TOTAL] = "total"};

void diff_deinit(Diff *diff) {
    flame_tree_deinit(&diff->tree);
    ARRAY_FOREACH(changes, diff->changes)
        vec_deinit(changes);
}

static bool knows_rate(const Profile *profile) {
    const ProfileInfo *info = &profile->info;

    return info->period && profile_sampled_us(profile) &&
           streq(profile_string(profile, info->unit), "nanoseconds");
}

static double length_of(const Diff *diff, Side side) {
    const Profile *profile = diff->tree.profiles[side];
    const ProfileInfo *info = &profile->info;
    double samples = (double)diff->tree.samples[side];

    if (!diff->by_rate)
        return samples;
    /* Samples that were lost would otherwise look like time that was saved. */
    return (double)profile_sampled_us(profile) * 1e3 / (double)info->period * samples /
           (samples + (double)info->lost);
}

static double g_term(double seen, double expected) {
    return seen > 0 ? 2 * seen * log(seen / expected) : 0;
}

/* How badly two counts fit being split in proportion to the lengths. */
static double g_of_split(const Diff *diff, double before, double after) {
    double rate = (before + after) / (diff->lengths[SIDE_BEFORE] + diff->lengths[SIDE_AFTER]);

    return g_term(before, rate * diff->lengths[SIDE_BEFORE]) +
           g_term(after, rate * diff->lengths[SIDE_AFTER]);
}

static bool is_beyond_noise(const Diff *diff, const uint64_t samples[SIDE_COUNT], size_t n_tests) {
    double before = (double)samples[SIDE_BEFORE], after = (double)samples[SIDE_AFTER];
    double g = g_of_split(diff, before, after);

    if (!diff->by_rate)
        g += g_of_split(diff, diff->lengths[SIDE_BEFORE] - before, diff->lengths[SIDE_AFTER] - after);
    return exp(-g / 2) * (double)n_tests < DIFF_FALSE_ALARM_RATE;
}

static Change make_change(const Diff *diff, const FlameFunction *function, Measure measure) {
    Change change = {function, .samples = measure == MEASURE_SELF ? function->self : function->total};
    double whole = (double)diff->tree.samples[SIDE_BEFORE] / diff->lengths[SIDE_BEFORE];

    for (Side side = 0; side < SIDE_COUNT; side++)
        change.percent[side] = 100 * (double)change.samples[side] / diff->lengths[side] / whole;
    return change;
}

static int compare_changes(const void *a, const void *b) {
    const Change *x = a, *y = b;
    int order = COMPARE(fabs(change_growth(y)), fabs(change_growth(x)));

    return order ? order : COMPARE(x->function, y->function);
}

static int find_changes(Diff *diff) {
    size_t n_tests = 0;

    for (Measure measure = 0; measure < MEASURE_COUNT; measure++) {
        VEC_FOREACH(function, &diff->tree.functions) {
            Change change = make_change(diff, function, measure);
            bool was_seen = change.samples[SIDE_BEFORE] || change.samples[SIDE_AFTER];

            if (was_seen && function->key.kind < FUNCTION_GROUP &&
                VEC_PUSH(&diff->changes[measure], change) < 0)
                return -ENOMEM;
        }
        VEC_SORT(&diff->changes[measure], compare_changes);
        n_tests += diff->changes[measure].n;
    }
    ARRAY_FOREACH(changes, diff->changes)
        VEC_FOREACH(change, changes)
            change->beyond_noise = is_beyond_noise(diff, change->samples, n_tests);
    return 0;
}

int diff_init(Diff *diff, Profile *const profiles[SIDE_COUNT], const char *const names[SIDE_COUNT],
              GroupBy group_by) {
    int r = flame_tree_init(&diff->tree, profiles[SIDE_BEFORE], profiles[SIDE_AFTER], group_by);
    if (r < 0)
        return r;

    diff->by_rate = knows_rate(profiles[SIDE_BEFORE]) && knows_rate(profiles[SIDE_AFTER]);
    for (Side side = 0; side < SIDE_COUNT; side++) {
        assert(diff->tree.samples[side] > 0);
        diff->names[side] = names[side];
        diff->lengths[side] = length_of(diff, side);
    }
    return find_changes(diff);
}

const Change *diff_largest_growth(const Diff *diff, Measure measure, double limit_percent) {
    VEC_FOREACH(change, &diff->changes[measure])
        if (change->beyond_noise && change_growth(change) > limit_percent + PERCENT_EPSILON)
            return change;
    return NULL;
}

void diff_put_method(Buffer *out, const Diff *diff) {
    if (!diff->by_rate) {
        buffer_put_text(out, "shares of the samples, because a period or a duration is not known");
        return;
    }
    buffer_printf(out, "CPU time per second: %.3g s before, %.3g s after",
                  (double)diff->tree.samples[SIDE_BEFORE] / diff->lengths[SIDE_BEFORE],
                  (double)diff->tree.samples[SIDE_AFTER] / diff->lengths[SIDE_AFTER]);
}
