/* Reads pprof, ours and other tools'. Every string, ID and value in it is checked before it is used. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/idmap.h"
#include "base/parse.h"
#include "client/format/calls.h"
#include "client/format/counting.h"
#include "client/format/pprof.h"
#include "client/format/pprof.pb-c.h"
#include "client/format/read.h"

/* Two bytes of input can unpack to a hundred. A message that needs more than this is refused. */
#define UNPACKED_MAX_BYTES (2048 * MIB)
#define MALLOC_OVERHEAD_BYTES 16
/* Only a program that is linked for a fixed address is mapped below this. */
#define FIXED_ADDRESS_LIMIT (4096 * MIB)

enum {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_SIZED = 2,
    WIRE_32_BITS = 5
};

typedef struct Decoder {
    Pprof__Profile *message;
    Profile *profile;
    ProfileError *error;
    int status;     /* the first failure, which sticks */
    U32Vec strings; /* by the message's string: the profile's */
    U32Vec frames;  /* by the message's location */
    IdMap kinds;    /* by path: an entry of frame_kind_names */
    IdMap mappings, functions;
    IdMap locations; /* to an entry of `frames` */
    size_t column;   /* the value of a sample that is its count, after division */
    int64_t divisor;
} Decoder;

static void decoder_deinit(Decoder *decoder) {
    pprof__profile__free_unpacked(decoder->message, NULL);
    vec_deinit(&decoder->strings);
    vec_deinit(&decoder->frames);
    idmap_deinit(&decoder->kinds);
    idmap_deinit(&decoder->mappings);
    idmap_deinit(&decoder->functions);
    idmap_deinit(&decoder->locations);
}

/* Returns whether all is well so far. */
static bool check(Decoder *decoder, int r) {
    if (decoder->status == 0 && r < 0)
        decoder->status = r;
    return decoder->status == 0;
}

#define FAIL(decoder, ...)                                                                                   \
    ((void)check((decoder), (decoder)->status ?: profile_error((decoder)->error, __VA_ARGS__)))

static void *allocate(void *used_bytes, size_t size) {
    *(size_t *)used_bytes += size + MALLOC_OVERHEAD_BYTES;
    return *(size_t *)used_bytes > UNPACKED_MAX_BYTES ? NULL : malloc(size);
}

static void release(void *used_bytes, void *pointer) {
    free(pointer);
}

static Pprof__Profile *unpack(const uint8_t *bytes, size_t size, size_t *used_bytes) {
    return pprof__profile__unpack(&(ProtobufCAllocator){allocate, release, used_bytes}, size, bytes);
}

static void skip_field(Cursor *input) {
    uint64_t type = cursor_uleb128(input) & 7;

    if (type == WIRE_VARINT)
        cursor_uleb128(input);
    else if (type == WIRE_SIZED)
        cursor_take(input, cursor_uleb128(input));
    else if (type == WIRE_64_BITS || type == WIRE_32_BITS)
        cursor_take(input, type == WIRE_64_BITS ? sizeof(uint64_t) : sizeof(uint32_t));
    else
        cursor_fail(input);
}

/* protobuf-c does not say where it gave up. This is the first field that fails on its own. */
static size_t find_damage(Cursor input) {
    for (Cursor rest = input; rest.left;) {
        Cursor field = rest;
        size_t used_bytes = 0;

        skip_field(&rest);
        Pprof__Profile *part = rest.failed ? NULL : unpack(field.at, field.left - rest.left, &used_bytes);
        if (!part)
            return input.left - field.left;
        pprof__profile__free_unpacked(part, NULL);
    }
    return input.left;
}

static void read_strings(Decoder *decoder) {
    const Pprof__Profile *message = decoder->message;
    _cleanup_(buffer_deinit) Buffer text = {};

    if (message->n_strings == 0 || message->strings[0].len || message->n_sample_types == 0)
        FAIL(decoder, "not a pprof profile: it lacks the strings or the sample types");
    for (size_t i = 0; decoder->status == 0 && i < message->n_strings; i++) {
        ProfileString string = 0;

        check(decoder, read_string(decoder->profile, (const char *)message->strings[i].data,
                                   message->strings[i].len, &text, &string));
        check(decoder, VEC_PUSH(&decoder->strings, string));
    }
}

static ProfileString string_at(Decoder *decoder, int64_t position) {
    if ((uint64_t)position < decoder->strings.n)
        return decoder->strings.items[position];
    FAIL(decoder, "pprof string %" PRId64 " is used but not defined", position);
    return 0;
}

static const char *text_at(Decoder *decoder, int64_t position) {
    return profile_string(decoder->profile, string_at(decoder, position));
}

static void define(Decoder *decoder, IdMap *map, const char *what, uint64_t id, void *row) {
    if (id == 0 || idmap_get(map, id))
        FAIL(decoder, "pprof %s ID %" PRIu64 " is reserved or defined twice", what, id);
    else
        check(decoder, idmap_put(map, id, row));
}

static const void *look_up(Decoder *decoder, const IdMap *map, const char *what, uint64_t id) {
    const void *row = idmap_get(map, id);

    if (!row)
        FAIL(decoder, "pprof %s %" PRIu64 " is used but not defined", what, id);
    return row;
}

static size_t find_sample_type(Decoder *decoder, const char *name) {
    size_t i = 0;

    while (i < decoder->message->n_sample_types &&
           !streq(text_at(decoder, decoder->message->sample_types[i]->type), name))
        i++;
    return i;
}

static bool all_are_multiples(const Pprof__Profile *message, size_t column) {
    for (size_t i = 0; i < message->n_samples; i++)
        if (column < message->samples[i]->n_values && message->samples[i]->values[column] % message->period)
            return false;
    return true;
}

/* Where no value counts samples, the one that pprof would show is taken instead. */
static void choose_column(Decoder *decoder) {
    const Pprof__Profile *message = decoder->message;
    const Pprof__ValueType *period_type = message->period > 0 ? message->period_type : NULL;
    ProfileInfo *info = &decoder->profile->info;
    size_t n = message->n_sample_types;

    decoder->divisor = 1;
    decoder->column = find_sample_type(decoder, "samples");
    if (decoder->column == n) {
        size_t preferred = find_sample_type(decoder, text_at(decoder, message->default_sample_type));
        decoder->column = MIN(preferred, n - 1);

        const Pprof__ValueType *type = message->sample_types[decoder->column];
        if (period_type && period_type->type == type->type && period_type->unit == type->unit &&
            all_are_multiples(message, decoder->column))
            decoder->divisor = message->period;
        period_type = type;
        info->period = (uint64_t)decoder->divisor;
    } else if (period_type && !streq(text_at(decoder, period_type->type), "samples"))
        info->period = (uint64_t)message->period;
    else
        return;

    info->event = string_at(decoder, period_type->type);
    info->unit = string_at(decoder, period_type->unit);
    if (info->period > 1 && streq(text_at(decoder, period_type->unit), "nanoseconds"))
        info->frequency = (uint32_t)((NS_PER_SEC + info->period / 2) / info->period);
}

static void note_amounts(Decoder *decoder) {
    Profile *profile = decoder->profile;

    if (profile->info.period == 1 && !counting_of(profile).event)
        check(decoder, profile_add_note(profile, "What is counted as samples here is %s (%s).",
                                        profile_string(profile, profile->info.event),
                                        profile_string(profile, profile->info.unit)));
}

static void read_gap(Decoder *decoder, GapCause cause, char *times) {
    const char *start = strsep(&times, "+");
    ProfileGap gap = {.cause = cause};

    if (times && parse_u64(start, 0, INT64_MAX, &gap.start_us) >= 0 &&
        parse_u64(times, 0, INT64_MAX, &gap.duration_us) >= 0)
        check(decoder, VEC_PUSH(&decoder->profile->gaps, gap));
}

static void read_fact(Decoder *decoder, const char *fact) {
    _cleanup_(freep) char *key = strdup(fact);
    char *value = key;
    ProfileString string = 0;
    uint64_t number;

    if (!check(decoder, key ? 0 : -ENOMEM))
        return;
    strsep(&value, "=");
    if (!value || !check(decoder, profile_add_string(decoder->profile, value, &string)))
        return;

    ARRAY_FOREACH(name, frame_kind_names)
        if (streq(key, *name))
            check(decoder, idmap_put(&decoder->kinds, string, (void *)name));

    for (GapCause cause = 0; cause < GAP_CAUSE_COUNT; cause++)
        if (streq(key, gap_cause_names[cause]))
            read_gap(decoder, cause, value);

    const Column *column = table_find_column(&profile_info_table, key);
    if (column && column->type == COLUMN_STRING)
        (void)column_set(column, &decoder->profile->info, string);
    else if (column && parse_u64(value, 0, column->type == COLUMN_FLAG ? 1 : INT64_MAX, &number) >= 0)
        (void)column_set(column, &decoder->profile->info, number);
}

static void read_info(Decoder *decoder) {
    const Pprof__Profile *message = decoder->message;
    Profile *profile = decoder->profile;

    choose_column(decoder);
    for (size_t i = 0; i < message->n_comments; i++) {
        const char *comment = text_at(decoder, message->comments[i]);

        if (startswith(comment, PPROF_FACT_PREFIX))
            read_fact(decoder, comment + strlen(PPROF_FACT_PREFIX));
        else if (*comment && *comment != '#' &&
                 !(profile->info.recorded && startswith(comment, PPROF_COVERAGE_PREFIX)))
            check(decoder, profile_add_note(profile, "%s", comment));
    }
    note_amounts(decoder);
    profile->info.start_us = (uint64_t)MAX(message->start_ns, 0) / NS_PER_US;
    profile->info.duration_us = (uint64_t)MAX(message->duration_ns, 0) / NS_PER_US;
}

static void place_frame(Decoder *decoder, const Pprof__Mapping *mapping, ProfileFrame *frame) {
    ProfileFile file = {string_at(decoder, mapping->path), string_at(decoder, mapping->build_id)};
    const char *const *kind_name = idmap_get(&decoder->kinds, file.path);
    const char *path = profile_string(decoder->profile, file.path);

    if (kind_name)
        frame->kind = (uint32_t)(kind_name - frame_kind_names);
    else if (startswith(path, "[kernel"))
        frame->kind = FRAME_KERNEL;

    /* A file offset need not be the file's own address. Without the build ID, nothing looks it up as one. */
    if (mapping->start >= FIXED_ADDRESS_LIMIT && frame->kind == FRAME_NATIVE) {
        if (frame->address >= mapping->start)
            frame->address = frame->address - mapping->start + mapping->file_offset;
        file.build_id = 0;
    }
    if (*path && !streq(path, UNKNOWN_NAME))
        check(decoder, profile_add_file(decoder->profile, &file, &frame->file));
}

static uint32_t read_location(Decoder *decoder, const Pprof__Location *location) {
    /* pprof's addresses already lie within the call. */
    ProfileFrame frame = {location->address, .file = PROFILE_NONE, .source = PROFILE_NONE,
                          .role = FRAME_INTERRUPTED};
    /* Like pprof, this tolerates a missing mapping. */
    const Pprof__Mapping *mapping = idmap_get(&decoder->mappings, location->mapping_id);
    uint32_t row = 0;

    if (mapping)
        place_frame(decoder, mapping, &frame);
    for (size_t i = location->n_lines; i-- > 0;) {
        const Pprof__Line *line = location->lines[i];
        const Pprof__Function *function =
            look_up(decoder, &decoder->functions, "function", line->function_id);
        if (!function)
            break;

        ProfileSource source = {string_at(decoder, function->name ?: function->system_name),
                                string_at(decoder, function->path),
                                (uint64_t)line->line > UINT32_MAX ? 0 : (uint32_t)line->line, frame.source};
        check(decoder, profile_add_source(decoder->profile, &source, &frame.source));
    }
    check(decoder, profile_add_frame(decoder->profile, &frame, &row));
    return row;
}

static void read_code(Decoder *decoder) {
    const Pprof__Profile *message = decoder->message;

    for (size_t i = 0; i < message->n_mappings; i++)
        define(decoder, &decoder->mappings, "mapping", message->mappings[i]->id, message->mappings[i]);
    for (size_t i = 0; i < message->n_functions; i++)
        define(decoder, &decoder->functions, "function", message->functions[i]->id, message->functions[i]);

    check(decoder, VEC_RESERVE(&decoder->frames, message->n_locations));
    for (size_t i = 0; decoder->status == 0 && i < message->n_locations; i++) {
        decoder->frames.items[i] = read_location(decoder, message->locations[i]);
        define(decoder, &decoder->locations, "location", message->locations[i]->id,
               &decoder->frames.items[i]);
    }
}

/* Other tools have labels of that name too, with values of their own. */
static ThreadState state_named(const char *name) {
    for (ThreadState state = 0; state < THREAD_STATE_COUNT; state++)
        if (streq(name, thread_state_names[state]))
            return state;
    return THREAD_RUNNING;
}

/* Sets the stack's thread and state, and returns the cause that it has if it is truncated. */
static Truncation read_labels(Decoder *decoder, const Pprof__Sample *sample, ProfileStack *stack) {
    Truncation cause = TRUNCATION_UNKNOWN;
    ProfileProcess process = {};
    ProfileThread thread = {};

    for (size_t i = 0; i < sample->n_labels; i++) {
        const Pprof__Label *label = sample->labels[i];
        const char *key = text_at(decoder, label->key);
        ProfileString text = string_at(decoder, label->text);

        if (streq(key, PPROF_LABEL_PID))
            process.pid = (uint32_t)label->number;
        else if (streq(key, PPROF_LABEL_TID))
            thread.tid = (uint32_t)label->number;
        else if (streq(key, PPROF_LABEL_PROCESS))
            process.comm = text;
        else if (streq(key, PPROF_LABEL_THREAD))
            thread.comm = text;
        else if (streq(key, PPROF_LABEL_UNIT))
            process.unit = text;
        else if (streq(key, PPROF_LABEL_STATE))
            stack->state = state_named(profile_string(decoder->profile, text));
        else if (streq(key, PPROF_LABEL_TRUNCATED))
            for (Truncation other = TRUNCATION_NONE + 1; other < TRUNCATION_COUNT; other++)
                if (streq(profile_string(decoder->profile, text), truncation_names[other]))
                    cause = other;
    }
    check(decoder, profile_add_process(decoder->profile, &process, &thread.process));
    check(decoder, profile_add_thread(decoder->profile, &thread, &stack->thread));
    return cause;
}

static bool marks_truncation(const Profile *profile, uint32_t frame) {
    return streq(profile_string(profile, call_first(profile, frame).source->function), TRUNCATED_NAME);
}

static void read_sample(Decoder *decoder, size_t number) {
    const Pprof__Sample *sample = decoder->message->samples[number];
    ProfileStack stack = {.node = PROFILE_NONE};
    Truncation cause = read_labels(decoder, sample, &stack);

    if (sample->n_values != decoder->message->n_sample_types) {
        FAIL(decoder, "pprof sample %zu does not have one value of each type", number);
        return;
    }
    if (sample->values[decoder->column] < 0)
        FAIL(decoder, "pprof sample %zu is negative, as in a difference of profiles", number);
    stack.count = (uint64_t)(sample->values[decoder->column] / decoder->divisor);

    for (size_t i = sample->n_location_ids; i-- > 0;) {
        const uint32_t *frame = look_up(decoder, &decoder->locations, "location", sample->location_ids[i]);

        if (!frame)
            return;
        if (i > 0 && i + 1 == sample->n_location_ids && marks_truncation(decoder->profile, *frame))
            stack.truncation = cause;
        else
            check(decoder, profile_add_node(decoder->profile, stack.node, *frame, &stack.node));
    }
    if (decoder->status == 0)
        check(decoder, read_add_stack(decoder->profile, &stack, decoder->error));
}

int pprof_decode(Cursor input, Profile *profile, ProfileError *error) {
    size_t used_bytes = 0;
    _cleanup_(decoder_deinit) Decoder decoder = {
        .message = unpack(input.at, input.left, &used_bytes), .profile = profile, .error = error};

    if (used_bytes > UNPACKED_MAX_BYTES)
        return profile_error(error, "the pprof profile is too large to unpack");
    if (!decoder.message)
        return profile_error(error, "invalid pprof data at offset %zu", find_damage(input));

    read_strings(&decoder);
    if (decoder.status < 0)
        return decoder.status;
    read_info(&decoder);
    read_code(&decoder);
    for (size_t i = 0; decoder.status == 0 && i < decoder.message->n_samples; i++)
        read_sample(&decoder, i);
    return decoder.status;
}
