/* Folded stacks: "comm;main;parse 42". Lines are sorted by stack, and no stack appears twice, not even where
 * different functions are spelled alike. */
#include "client/format/calls.h"
#include "client/format/format.h"

/* Each line repeats its whole stack, so a small tree can make a huge text. */
#define FOLDED_MAX_BYTES (4096 * MIB)

typedef struct Line {
    size_t offset; /* of its stack, in Lines.text */
    uint64_t count;
} Line;

typedef struct Lines {
    VEC(Line) all;
    Buffer text;
} Lines;

static void lines_deinit(Lines *lines) {
    vec_deinit(&lines->all);
    buffer_deinit(&lines->text);
}

static void put_frame(Buffer *stack, const View *view, const ViewFunction *function) {
    size_t start = stack->size;

    buffer_put_text(stack, view_string(view, function->name));
    for (size_t i = start; i < stack->size; i++)
        if (stack->bytes[i] == ';')
            stack->bytes[i] = ':';
    /* A frame that is only "[kernel]" says what it is. */
    if (function_marks[function->kind] && function->name != function->file)
        buffer_put_text(stack, function_marks[function->kind]);
    buffer_put_char(stack, ';');
}

static int add_line(Lines *lines, const Buffer *stack, uint64_t count) {
    if (lines->text.size + stack->size > FOLDED_MAX_BYTES)
        return -E2BIG;
    if (stack->failed || VEC_PUSH(&lines->all, (Line){lines->text.size, count}) < 0)
        return -ENOMEM;
    buffer_put(&lines->text, stack->bytes, stack->size - 1);
    buffer_put_char(&lines->text, '\0');
    return buffer_status(&lines->text);
}

static int collect_lines(const View *view, bool with_groups, Lines *lines) {
    _cleanup_(buffer_deinit) Buffer stack = {};
    _cleanup_(vec_deinit) U64Vec sizes = {}; /* of the stack, before each of its frames */
    int r = 0;

    for (ViewWalk walk = {}; r >= 0 && view_walk(view, &walk);) {
        if (walk.leaving) {
            assert(sizes.n > 0);
            stack.size = sizes.items[--sizes.n];
            continue;
        }
        r = VEC_PUSH(&sizes, stack.size);
        if (with_groups || view->nodes.items[walk.node].parent != VIEW_ROOT)
            put_frame(&stack, view, view_function_of(view, walk.node));
        if (r >= 0 && view->nodes.items[walk.node].self)
            r = add_line(lines, &stack, view->nodes.items[walk.node].self);
    }
    return r;
}

static int compare_lines(const void *a, const void *b, void *text) {
    return strcmp((char *)text + ((const Line *)a)->offset, (char *)text + ((const Line *)b)->offset);
}

int format_folded(const Profile *profile, const FormatOptions *options, Buffer *out) {
    _cleanup_(view_deinit) View view = {};
    _cleanup_(lines_deinit) Lines lines = {};

    int r = view_init(&view, profile, (ViewOptions){.group_by = options->group_by});
    if (r >= 0)
        r = collect_lines(&view, !profile_lacks_threads(profile), &lines);
    if (r < 0 || lines.all.n == 0)
        return r;

    qsort_r(lines.all.items, lines.all.n, sizeof(Line), compare_lines, lines.text.bytes);
    for (size_t i = 0; i < lines.all.n; i++) {
        Line *line = &lines.all.items[i];

        if (i + 1 < lines.all.n && compare_lines(line, line + 1, lines.text.bytes) == 0) {
            line[1].count += line->count;
            continue;
        }
        buffer_put_text(out, lines.text.bytes + line->offset);
        buffer_put_char(out, ' ');
        buffer_put_decimal(out, line->count);
        buffer_put_char(out, '\n');
    }
    return buffer_status(out);
}
