#include <inttypes.h>

#include "client/format/coverage.h"
#include "client/format/diagnosis.h"
#include "client/format/filter.h"
#include "client/format/human.h"
#include "client/format/read.h"
#include "client/format/runtimes.h"

/* A target that used less of one CPU was idle. */
#define IDLE_PERCENT 1

void put_counts(Buffer *out, const Profile *profile) {
    ProfileTotals totals = profile_totals(profile);

    buffer_printf(out, "%s, %" PRIu64 " lost, %" PRIu64 " truncated",
                  human_count(totals.samples, "sample", "samples").text, profile->info.lost,
                  totals.truncated);
    if (profile->info.throttled)
        buffer_printf(out, ", %" PRIu64 " throttled", profile->info.throttled);
    if (profile->info.withheld)
        buffer_printf(out, ", %" PRIu64 " withheld", profile->info.withheld);
}

static void put_cpu_cause(Buffer *out, const ProfileInfo *info) {
    Phrase used = human_span(info->target_cpu_us);
    double expected = (double)info->target_cpu_us / 1e6 * info->frequency;

    if (expected >= 2 * THIN_PROFILE_SAMPLES)
        buffer_printf(out,
                      "the target used %s of CPU, but mostly where it was not sampled: check --cpu and --tid",
                      used.text);
    else if (info->duration_us && percent_of(info->target_cpu_us, info->duration_us) < IDLE_PERCENT)
        buffer_printf(out,
                      "the target was idle and used %s of CPU in %s: record while it is busy, or raise -F",
                      used.text, human_span(info->duration_us).text);
    else
        buffer_printf(out, "the target used %s of CPU: raise -F or record for longer", used.text);
}

/* The past cannot be recorded again, so the remedies of a session do not apply. */
static void put_past_cause(Buffer *out, const Profile *profile, uint64_t samples) {
    const ProfileInfo *info = &profile->info;
    uint64_t sampled_us = profile_sampled_us(profile);
    bool has_dropped = false;

    VEC_FOREACH(gap, &profile->gaps)
        has_dropped = has_dropped || gap->cause == GAP_DROPPED;

    if (info->withheld > samples)
        buffer_printf(out, "%s not yours to see: ask an administrator",
                      human_count(info->withheld, "was", "were").text);
    else if (info->lost > samples)
        buffer_printf(out, "%s lost before the daemon could read them",
                      human_count(info->lost, "was", "were").text);
    else if (has_dropped)
        buffer_put_text(out, "samples of this span have given way to newer ones, or the target was idle: "
                             "MaxSize= in profd.conf(5) keeps more");
    else if (samples == 0)
        buffer_printf(out,
                      "the target was idle in these %s, did not exist then, or was not yours to see: "
                      "\"profctl history\" shows what was busy",
                      human_span(sampled_us).text);
    else
        buffer_printf(out,
                      "the recorder takes %" PRIu32
                      " for each second of CPU time: choose a longer span, or use \"profctl record\"",
                      info->frequency);
}

static bool put_thinness(Buffer *out, const Profile *profile) {
    const ProfileInfo *info = &profile->info;
    uint64_t samples = profile_totals(profile).samples;

    /* The causes below are those of a whole recording of ours. */
    if (samples >= THIN_PROFILE_SAMPLES || profile_was_filtered(profile) ||
        streq(profile_string(profile, info->sampler), SAMPLER_EXTERNAL))
        return false;

    if (samples)
        buffer_printf(out, "Only %s, because ", human_count(samples, "sample", "samples").text);
    else
        buffer_put_text(out, "No samples, because ");

    if (info->recorded)
        put_past_cause(out, profile, samples);
    else if (info->withheld > samples && info->withheld >= info->lost)
        buffer_printf(out,
                      "%s withheld while the target had other ids or privileges, or was not dumpable: "
                      "profile it as an administrator",
                      human_count(info->withheld, "was", "were").text);
    else if (info->lost > samples)
        buffer_printf(out, "%s lost before the daemon could read them: lower -F",
                      human_count(info->lost, "was", "were").text);
    else if (info->throttled)
        buffer_put_text(out, "the kernel throttled the timer: lower -F");
    else if (info->has_target_cpu)
        put_cpu_cause(out, info);
    else
        buffer_put_text(out, "the target was rarely on a CPU: raise -F or record for longer");
    buffer_put_char(out, '.');
    return true;
}

bool put_diagnosis(Buffer *out, const Profile *profile) {
    return put_thinness(out, profile) || put_runtime_advice(out, profile);
}
