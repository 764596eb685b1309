#include "tests/system/harness/folded.h"

#include <inttypes.h>

#include "base/parse.h"

#define DESCRIBED_STACKS_MAX 12

typedef bool StackPredicate(const FoldedStack *stack, const void *argument);

/* Returns the parts of a copy, and a NULL. */
static const char **text_split(const char *text, const char *separator) {
    size_t n = 1;

    for (const char *at = text; *at; at++)
        n += *at == *separator;

    const char **parts = fixture_allocate((n + 1) * sizeof(*parts));
    char *rest = text_of("%s", text);

    for (size_t i = 0; i < n; i++)
        parts[i] = strsep(&rest, separator);
    return parts;
}

static Folded *folded_new(size_t capacity) {
    Folded *folded = fixture_allocate(sizeof(*folded));

    folded->stacks = fixture_allocate((capacity + 1) * sizeof(FoldedStack));
    return folded;
}

static void folded_add(Folded *folded, FoldedStack stack) {
    folded->stacks[folded->n_stacks++] = stack;
    folded->samples += stack.count;
    folded->truncated += stack.is_truncated ? stack.count : 0;
}

static FoldedStack stack_parse(const char *line) {
    const char *space = strrchr(line, ' ');
    FoldedStack stack = {};

    CHECK(space && parse_u64(space + 1, 1, UINT64_MAX, &stack.count) >= 0, "Not a folded stack: %s", line);
    stack.text = text_of("%.*s", (int)(space - line), line);
    stack.frames = text_split(stack.text, ";");
    stack.comm = *stack.frames++;
    stack.is_truncated = *stack.frames && streq(*stack.frames, "[truncated]");
    stack.frames += stack.is_truncated;
    return stack;
}

const Folded *folded_parse(const char *text) {
    const char **lines = text_split(text, "\n");
    size_t n_lines = 0;

    CHECK(!*text || endswith(text, "\n"), "The last folded stack is cut off");
    while (lines[n_lines + 1])
        n_lines++;

    Folded *folded = folded_new(n_lines);

    for (size_t i = 0; i < n_lines; i++)
        folded_add(folded, stack_parse(lines[i]));
    return folded;
}

static const Folded *folded_filter(const Folded *folded, StackPredicate *predicate, const void *argument) {
    Folded *part = folded_new(folded->n_stacks);

    for (size_t i = 0; i < folded->n_stacks; i++)
        if (predicate(&folded->stacks[i], argument))
            folded_add(part, folded->stacks[i]);
    return part;
}

static bool stack_has_frame(const FoldedStack *stack, const void *name) {
    for (const char **frame = stack->frames; *frame; frame++)
        if (streq(*frame, name))
            return true;
    return false;
}

static bool stack_has_text(const FoldedStack *stack, const void *text) {
    return strstr(stack->text, text);
}

static bool stack_has_comm(const FoldedStack *stack, const void *comm) {
    return streq(stack->comm, comm);
}

static bool frame_is_foreign(const char *name) {
    return !startswith(name, "work_") && !streq(name, "main") && !streq(name, "_start") &&
           !endswith(name, "_[k]");
}

static bool frames_match(const char *const *frames, const char *const *pattern) {
    while (*frames && endswith(*frames, "_[i]"))
        frames++;

    if (!*pattern)
        return !*frames || (endswith(*frames, "_[k]") && frames_match(frames + 1, pattern));
    if (streq(*pattern, "..."))
        return frames_match(frames, pattern + 1) ||
               (*frames && frame_is_foreign(*frames) && frames_match(frames + 1, pattern));
    if (!*frames)
        return false;
    if (streq(*pattern, "*"))
        return frame_is_foreign(*frames) &&
               (frames_match(frames + 1, pattern + 1) || frames_match(frames + 1, pattern));
    return streq(*frames, *pattern) && frames_match(frames + 1, pattern + 1);
}

static bool stack_matches(const FoldedStack *stack, const void *pattern) {
    return !stack->is_truncated && frames_match(stack->frames, pattern);
}

static bool stack_differs(const FoldedStack *stack, const void *pattern) {
    return !stack_matches(stack, pattern);
}

const Folded *folded_with_frame(const Folded *folded, const char *name) {
    return folded_filter(folded, stack_has_frame, name);
}

const Folded *folded_with_text(const Folded *folded, const char *text) {
    return folded_filter(folded, stack_has_text, text);
}

const Folded *folded_with_comm(const Folded *folded, const char *comm) {
    return folded_filter(folded, stack_has_comm, comm);
}

const Folded *folded_matching(const Folded *folded, const char *pattern) {
    return folded_filter(folded, stack_matches, text_split(pattern, ";"));
}

const char *folded_describe(const Folded *folded) {
    const char *text = "";

    for (size_t i = 0; i < MIN(folded->n_stacks, DESCRIBED_STACKS_MAX); i++)
        text = text_of("%s\n%6" PRIu64 " %.500s", text, folded->stacks[i].count, folded->stacks[i].text);
    return text;
}

void check_present(const Folded *folded, const char *function, uint64_t min_samples) {
    uint64_t n = folded_with_frame(folded, function)->samples;

    CHECK(n >= min_samples, "%s has %" PRIu64 " of %" PRIu64 " samples, and needs %" PRIu64 ":%s", function,
          n, folded->samples, min_samples, folded_describe(folded));
}

void check_absent(const Folded *folded, const char *function) {
    const Folded *found = folded_with_frame(folded, function);

    CHECK(found->samples == 0, "%s should have no samples:%s", function, folded_describe(found));
}

void check_chain(const Folded *folded, const char *function, uint64_t min_samples, const char *pattern) {
    const Folded *found = folded_with_frame(folded, function);
    const Folded *wrong = folded_filter(found, stack_differs, text_split(pattern, ";"));

    check_present(folded, function, min_samples);
    CHECK(wrong->samples * 100 <= found->samples,
          "%" PRIu64 " of %" PRIu64 " samples in %s are not %.300s:%s", wrong->samples, found->samples,
          function, pattern, folded_describe(wrong));
}
