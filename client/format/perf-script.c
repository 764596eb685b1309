/* The text of "perf script": for each sample a heading, its frames from the leaf, and an empty line.
 *
 * Readers match the lines with loose regular expressions, so names are bent where they would be misread. Some
 * readers add up the periods, if there are any. So a sample of time has none, and one of events has their
 * number. */
#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"
#include "client/format/calls.h"
#include "client/format/counting.h"
#include "client/format/format.h"
#include "client/format/playback.h"

/* Each sample repeats its whole stack, and no browser holds a longer string. */
#define PERF_SCRIPT_MAX_BYTES (1024 * MIB)
#define DEFAULT_STEP_US 1000

typedef struct Writer {
    const Profile *profile;
    Counting counting;
    Buffer *out;
    Buffer before_time, after_time; /* the current run's text */
    uint64_t *next_us;              /* by thread: where its next sample without a time goes */
    uint64_t timeline_end_us, step_us;
} Writer;

static void writer_deinit(Writer *writer) {
    buffer_deinit(&writer->before_time);
    buffer_deinit(&writer->after_time);
    free(writer->next_us);
}

static void put_word(Buffer *out, const char *text) {
    size_t start = out->size;

    put_inert(out, text);
    for (size_t i = start; i < out->size; i++)
        if (out->bytes[i] == ' ')
            out->bytes[i] = '_';
}

/* The name must start neither a comment nor a frame, and no number in it may pass for the pid. */
static void put_task(Buffer *out, const Profile *profile, uint32_t thread) {
    const ProfileThread *task = &profile->threads.items[thread];
    size_t start = out->size;

    put_group_name(out, profile, thread, GROUP_BY_NAME);
    for (size_t i = start; i < out->size; i++) {
        char *c = &out->bytes[i];

        if (i == start ? *c == ' ' || *c == '#' : *c == ' ' && i + 1 < out->size && isdigit((uint8_t)c[1]))
            *c = '_';
    }
    /* Readers tell threads apart by their IDs alone, and expect a name of two characters or more. */
    buffer_printf(out, "%s %" PRIu32 "/%" PRIu32 " ", out->size - start < 2 ? " " : "",
                  profile->processes.items[task->process].pid, task->tid ?: thread + 1);
}

static void put_call(Buffer *out, const Call *call) {
    const char *binary = call->frame->kind == FRAME_KERNEL ? "[kernel.kallsyms]" : call_binary(call);

    buffer_printf(out, "\t%16" PRIx64 " ", call->frame->address);
    /* A frame that starts with a parenthesis is dropped, as "(anonymous namespace)::f" would be. */
    if (*profile_string(call->profile, call->source->function) == '(')
        buffer_put_char(out, '_');

    size_t start = out->size;
    put_call_name(out, call);
    if (call_kind(call) == FUNCTION_INLINED)
        buffer_put_text(out, function_marks[FUNCTION_INLINED]);
    /* One offset is cut off, which would make one function of all those in a file that have no name. */
    else if (!out->failed && strstr(buffer_text(out) + start, "+0x"))
        buffer_put_text(out, "+0x0");
    buffer_put_text(out, " (");
    put_word(out, *binary ? binary : UNKNOWN_NAME);
    buffer_put_text(out, ")\n");
}

static void put_marker(Buffer *out, const char *name) {
    buffer_printf(out, "\t%16d %s (" UNKNOWN_NAME ")\n", 0, name);
}

static void put_stack(Buffer *out, const Writer *writer, const Run *run) {
    const Profile *profile = writer->profile;
    const ProfileStack *stack = run->stack;
    const ProfileNode *nodes = profile->nodes.items;

    buffer_put_text(out, ": ");
    if (writer->counting.of_events)
        buffer_printf(out, "%" PRIu64 " ", run->count);
    put_word(out, profile->info.event ? profile_string(profile, profile->info.event) : "cpu-clock");
    buffer_put_text(out, ":\n");
    if (stack->node == PROFILE_NONE)
        put_marker(out, UNKNOWN_NAME);
    for (uint32_t node = stack->node; node != PROFILE_NONE && out->size <= PERF_SCRIPT_MAX_BYTES;
         node = nodes[node].parent)
        CALL_FOREACH(call, profile, nodes[node].frame)
            put_call(out, &call);
    if (stack->truncation != TRUNCATION_NONE)
        put_marker(out, TRUNCATED_NAME);
    if (writer->counting.has_states)
        put_marker(out, state_infos[stack->state].frame);
    buffer_put_char(out, '\n');
}

static uint64_t count_blocks(const Writer *writer, const Run *run) {
    return writer->counting.of_events ? 1 : run->count;
}

static uint64_t next_time_us(Writer *writer, const Run *run, uint64_t block) {
    uint64_t *next_us = &writer->next_us[run->stack->thread];

    if (run->timed) {
        uint64_t time_us = run->time_us + block * writer->step_us;

        writer->timeline_end_us = MAX(writer->timeline_end_us, time_us);
        return time_us;
    }
    return *next_us = MAX(*next_us, writer->timeline_end_us) + writer->step_us;
}

static int put_run(Writer *writer, const Run *run) {
    Buffer *out = writer->out, *before = &writer->before_time, *after = &writer->after_time;

    before->size = after->size = 0;
    put_task(before, writer->profile, run->stack->thread);
    if (run->timed)
        buffer_printf(before, "[%03" PRIu32 "] ", run->timed->cpu);
    put_stack(after, writer, run);
    if (before->failed || after->failed)
        return -ENOMEM;
    if (out->size > PERF_SCRIPT_MAX_BYTES ||
        count_blocks(writer, run) > (PERF_SCRIPT_MAX_BYTES - out->size) / (before->size + after->size))
        return -E2BIG;

    for (uint64_t i = 0; i < count_blocks(writer, run); i++) {
        uint64_t time_us = next_time_us(writer, run, i);

        buffer_put(out, before->bytes, before->size);
        buffer_printf(out, "%" PRIu64 ".%06" PRIu64, time_us / US_PER_SEC, time_us % US_PER_SEC);
        buffer_put(out, after->bytes, after->size);
    }
    return buffer_status(out);
}

static void put_header(Buffer *out, const Writer *writer, const Playback *playback) {
    uint64_t n_timed = 0, n_untimed = 0;

    VEC_FOREACH(run, playback)
        *(run->timed ? &n_timed : &n_untimed) += count_blocks(writer, run);
    buffer_printf(out,
                  "# ========\n"
                  "# samples at their recorded times : %" PRIu64 "\n"
                  "# samples after those, evenly spaced for lack of a time : %" PRIu64 "\n"
                  "# ========\n#\n",
                  n_timed, n_untimed);
}

int format_perf_script(const Profile *profile, const FormatOptions *options, Buffer *out) {
    _cleanup_(writer_deinit) Writer writer = {
        .profile = profile,
        .counting = counting_of(profile),
        .out = out,
        .next_us = calloc(profile->threads.n + 1, sizeof(uint64_t)),
        .step_us = profile_period_ns(profile) / NS_PER_US ?: DEFAULT_STEP_US,
    };
    _cleanup_(vec_deinit) Playback playback = {};

    int r = writer.next_us ? playback_init(&playback, profile) : -ENOMEM;
    put_header(out, &writer, &playback);
    for (size_t i = 0; r >= 0 && i < playback.n; i++)
        r = put_run(&writer, &playback.items[i]);
    return r < 0 ? r : buffer_status(out);
}
