/* Two threads run the instructions after the system call in clone(). Where CFI covers them, as in glibc for
 * arm64, it describes the parent, and would give a new thread its parent's caller. The function is found
 * without reading all code: it has one rule, and the thread's entry, a root, comes next. */
#include "daemon/cfi/clone.h"

#include "daemon/cfi/arch.h"

#define CLONE_BYTES_MAX 256
/* A C library has a handful. Those past the limit keep their CFI. */
#define CLONE_CANDIDATES_MAX 64

static void cut_run(Run *run, Cursor code) {
    for (uint32_t offset = 0; offset < run->end - run->start; offset++) {
        size_t size = arch_match_clone(code);

        if (size) {
            run->end = MIN(run->end, run->start + offset + (uint32_t)size);
            return;
        }
        cursor_take(&code, 1);
    }
}

void clone_cut_runs(Builder *builder, const CodeMap *map) {
    uint32_t root = builder_add_rule(builder, (Rule){.kind = RULE_ROOT}, NULL);
    size_t n_tries_left = CLONE_CANDIDATES_MAX;

    builder_sort(builder);
    for (size_t i = 1; i < builder->runs.n && n_tries_left; i++) {
        Run *run = &builder->runs.items[i - 1];

        if (builder->rows.items[builder->runs.items[i].first_row].rule != root || run->n_rows != 1 ||
            run->end - run->start > CLONE_BYTES_MAX)
            continue;
        n_tries_left--;
        VEC_FOREACH(region, &map->regions)
            if (gap_contains(region, builder->base + run->start)) {
                cut_run(run, gap_code(region, builder->base + run->start));
                break;
            }
    }
}
