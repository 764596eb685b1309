/* Folded stacks, and questions about them.
 *
 * A pattern is a stack's user frames from the root, joined by ';'. It leaves out the thread's name, inlined
 * frames, and the kernel frames at the end. "*" stands for one or more frames that are not the workload's
 * own, and "..." for any number of them: which frames libc shows depends on its build and its debug files. No
 * pattern matches a truncated stack. */
#pragma once

#include "tests/system/harness/fixture.h"

#define FROM_MAIN "_start;*;main;"
#define TO_SPIN ";work_burn;work_spin"

typedef struct FoldedStack {
    const char *text; /* its line, less the count */
    const char *comm;
    const char **frames; /* ends with NULL */
    bool is_truncated;
    uint64_t count;
} FoldedStack;

typedef struct Folded {
    FoldedStack *stacks;
    size_t n_stacks;
    uint64_t samples, truncated;
} Folded;

/* Fails the test on a malformed line. */
const Folded *folded_parse(const char *text);

/* Each returns a part of the stacks, to count or to narrow further. */
const Folded *folded_with_frame(const Folded *folded, const char *name);
const Folded *folded_with_text(const Folded *folded, const char *text);
const Folded *folded_with_comm(const Folded *folded, const char *comm);
const Folded *folded_matching(const Folded *folded, const char *pattern);

/* At least that many samples have the function, and 99% of those match the pattern. */
void check_chain(const Folded *folded, const char *function, uint64_t min_samples, const char *pattern);
/* At least that many samples have the function. */
void check_present(const Folded *folded, const char *function, uint64_t min_samples);
void check_absent(const Folded *folded, const char *function);

/* The first stacks, for a message. */
const char *folded_describe(const Folded *folded);
