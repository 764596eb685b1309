/* speedscope's JSON: one sampled profile for each group, the busiest first.
 *
 * A sample there has a weight but no time. So the time between a timeline's samples is written as empty
 * stacks, which speedscope shows as gaps and leaves out of its totals. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "client/format/calls.h"
#include "client/format/counting.h"
#include "client/format/format.h"
#include "client/format/playback.h"

/* No browser holds a longer string. */
#define SPEEDSCOPE_MAX_BYTES (1024 * MIB)

typedef struct Group {
    Buffer samples, weights; /* the insides of the two arrays, with a comma after each item */
    uint64_t end;            /* the sum of the weights */
    uint64_t n_samples;
    uint32_t name;
} Group;

typedef struct Writer {
    const Profile *profile;
    uint64_t period_ns;
    Counting counting;
    StringTable functions;   /* each as its JSON object */
    StringTable group_names; /* numbered as the groups are */
    VEC(Group) groups;
    U32Vec group_of; /* by thread */
    U32Vec *frames;  /* by frame: its functions, innermost first; empty until it is needed */
    U32Vec stack;
    Buffer name, object;
    size_t size_bytes;
} Writer;

static void writer_deinit(Writer *writer) {
    string_table_deinit(&writer->functions);
    string_table_deinit(&writer->group_names);
    VEC_FOREACH(group, &writer->groups) {
        buffer_deinit(&group->samples);
        buffer_deinit(&group->weights);
    }
    vec_deinit(&writer->groups);
    vec_deinit(&writer->group_of);
    for (size_t i = 0; writer->frames && i < writer->profile->frames.n; i++)
        vec_deinit(&writer->frames[i]);
    free(writer->frames);
    vec_deinit(&writer->stack);
    buffer_deinit(&writer->name);
    buffer_deinit(&writer->object);
}

static int intern(StringTable *table, Buffer *text, uint32_t *ret) {
    const char *bytes = buffer_text(text);

    text->size = 0;
    return text->failed ? -ENOMEM : string_table_intern(table, bytes, strlen(bytes), ret);
}

static int find_groups(Writer *writer, GroupBy group_by) {
    /* Threads run at the same time, so each needs a line of time for itself. */
    if (group_by == GROUP_BY_NAME && writer->profile->timeline.n)
        group_by = GROUP_BY_THREAD;

    for (uint32_t thread = 0; thread < writer->profile->threads.n; thread++) {
        uint32_t name;

        put_group_name(&writer->name, writer->profile, thread, group_by);
        int r = intern(&writer->group_names, &writer->name, &name);
        if (r < 0 || (r > 0 && VEC_PUSH(&writer->groups, (Group){.name = name}) < 0) ||
            VEC_PUSH(&writer->group_of, name) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Appends the function whose name is in writer->name, and empties that. */
static int take_function(Writer *writer, const char *file, U32Vec *functions) {
    uint32_t number;

    buffer_put_text(&writer->object, "{\"name\":");
    text_put_json(&writer->object, buffer_text(&writer->name));
    writer->name.size = 0;
    if (*file) {
        buffer_put_text(&writer->object, ",\"file\":");
        text_put_json(&writer->object, file);
    }
    buffer_put_char(&writer->object, '}');
    if (writer->name.failed || intern(&writer->functions, &writer->object, &number) < 0)
        return -ENOMEM;
    return VEC_PUSH(functions, number);
}

static int push_marker(Writer *writer, const char *name) {
    buffer_put_text(&writer->name, name);
    return take_function(writer, "", &writer->stack);
}

static int push_frame(Writer *writer, uint32_t frame) {
    U32Vec *functions = &writer->frames[frame];

    if (functions->n == 0)
        CALL_FOREACH(call, writer->profile, frame) {
            put_call_name(&writer->name, &call);
            buffer_put_text(&writer->name, function_marks[call_kind(&call)] ?: "");
            /* Not the source file: one function's lines can come from several. */
            if (take_function(writer, call_binary(&call), functions) < 0)
                return -ENOMEM;
        }
    VEC_FOREACH(function, functions)
        if (VEC_PUSH(&writer->stack, *function) < 0)
            return -ENOMEM;
    return 0;
}

/* Fills writer->stack, leaf first. */
static int collect_stack(Writer *writer, const ProfileStack *stack) {
    const ProfileNode *nodes = writer->profile->nodes.items;
    int r = stack->node == PROFILE_NONE ? push_marker(writer, UNKNOWN_NAME) : 0;

    for (uint32_t node = stack->node; r >= 0 && node != PROFILE_NONE; node = nodes[node].parent)
        r = push_frame(writer, nodes[node].frame);
    if (r >= 0 && stack->truncation != TRUNCATION_NONE)
        r = push_marker(writer, TRUNCATED_NAME);
    return r >= 0 && writer->counting.has_states ? push_marker(writer, state_infos[stack->state].frame) : r;
}

/* Appends writer->stack, and empties that. */
static int take_sample(Writer *writer, Group *group, uint64_t weight) {
    size_t size_before = group->samples.size;

    buffer_put_char(&group->samples, '[');
    while (writer->stack.n) {
        buffer_put_decimal(&group->samples, writer->stack.items[--writer->stack.n]);
        if (writer->stack.n)
            buffer_put_char(&group->samples, ',');
    }
    buffer_put_text(&group->samples, "],");
    buffer_put_decimal(&group->weights, weight);
    buffer_put_char(&group->weights, ',');

    writer->size_bytes += group->samples.size - size_before;
    if (writer->size_bytes > SPEEDSCOPE_MAX_BYTES || __builtin_add_overflow(group->end, weight, &group->end))
        return -E2BIG;
    return buffer_status(&group->samples) ?: buffer_status(&group->weights);
}

static int add_run(Writer *writer, const Run *run) {
    assert(run->stack->thread < writer->group_of.n && writer->group_of.items);

    Group *group = &writer->groups.items[writer->group_of.items[run->stack->thread]];
    uint64_t weight, time_ns = run->time_us * NS_PER_US;
    int r = 0;

    if (__builtin_mul_overflow(run->count, writer->period_ns ?: 1, &weight))
        return -E2BIG;
    /* A shorter gap is only the timer's jitter. */
    if (writer->period_ns && time_ns > group->end && time_ns - group->end > writer->period_ns / 2)
        r = take_sample(writer, group, time_ns - group->end);
    group->n_samples += run->count;
    return r ?: collect_stack(writer, run->stack) ?: take_sample(writer, group, weight);
}

static int compare_groups(const void *a, const void *b) {
    const Group *x = a, *y = b;

    return COMPARE(y->n_samples, x->n_samples) ?: COMPARE(x->name, y->name);
}

static void put_group(const Writer *writer, const Group *group, Buffer *out) {
    buffer_put_text(out, "\n{\"type\":\"sampled\",\"name\":");
    text_put_json(out, string_table_get(&writer->group_names, group->name));
    /* speedscope has no unit for events, so the name says what they are. */
    if (writer->counting.of_events && !out->failed) {
        out->size--;
        buffer_printf(out, " (%s)\"", writer->counting.plural);
    }
    buffer_printf(out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRIu64 ",\n\"samples\":[",
                  writer->period_ns ? "nanoseconds" : "none", group->end);
    buffer_put(out, group->samples.bytes, group->samples.size - 1);
    buffer_put_text(out, "],\n\"weights\":[");
    buffer_put(out, group->weights.bytes, group->weights.size - 1);
    buffer_put_text(out, "]}");
}

static void put_file(const Writer *writer, Buffer *out) {
    buffer_put_text(out, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\n"
                         "\"exporter\":\"profctl " PROFD_VERSION "\",\"name\":");
    text_put_json(out, profile_string(writer->profile, writer->profile->info.target));
    buffer_put_text(out, ",\"activeProfileIndex\":0,\n\"shared\":{\"frames\":[");
    for (uint32_t i = 0; i < writer->functions.offsets.n; i++)
        buffer_printf(out, "%s\n%s", i ? "," : "", string_table_get(&writer->functions, i));
    buffer_put_text(out, "]},\n\"profiles\":[");

    size_t n = 0;
    for (; n < writer->groups.n && writer->groups.items[n].n_samples; n++) {
        buffer_put_text(out, n ? "," : "");
        put_group(writer, &writer->groups.items[n], out);
    }
    /* speedscope has nothing to show for a file without a profile. */
    if (n == 0)
        buffer_put_text(out,
                        "{\"type\":\"sampled\",\"name\":\"No samples\",\"unit\":\"none\",\"startValue\":0,"
                        "\"endValue\":0,\"samples\":[],\"weights\":[]}");
    buffer_put_text(out, "]}\n");
}

int format_speedscope(const Profile *profile, const FormatOptions *options, Buffer *out) {
    _cleanup_(writer_deinit) Writer writer = {.profile = profile,
                                              .period_ns = profile_period_ns(profile),
                                              .counting = counting_of(profile),
                                              .frames = calloc(profile->frames.n + 1, sizeof(U32Vec))};
    _cleanup_(vec_deinit) Playback playback = {};

    int r = writer.frames ? playback_init(&playback, profile) : -ENOMEM;
    if (r >= 0)
        r = find_groups(&writer, options->group_by);
    for (size_t i = 0; r >= 0 && i < playback.n; i++)
        r = add_run(&writer, &playback.items[i]);
    if (r < 0)
        return r;

    VEC_SORT(&writer.groups, compare_groups);
    put_file(&writer, out);
    return buffer_status(out);
}
