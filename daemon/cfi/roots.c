/* Corrects CFI where processes and threads begin. Libraries are careless there, since no exception passes
 * through those instructions. Samples do, because a new task waits at them while the kernel works. */
#include "daemon/cfi/roots.h"

#include "daemon/cfi/arch.h"

#define LANDING_PAD_BYTES 4
#define CLONE_BYTES_MAX 256
/* A C library has a handful. Those past the limit keep their CFI. */
#define CLONE_CANDIDATES_MAX 64

/* An entry point says that it has no caller only after its first instruction, a landing pad. */
static void extend_root(const Run *run, TableRow *rows, uint32_t root) {
    if (run->n_rows == 2 && rows[1].rule == root && rows[1].start - run->start <= LANDING_PAD_BYTES)
        rows[0].rule = root;
}

/* Two threads run what follows the system call in clone(). CFI that covers it, as glibc's for arm64 does,
 * would give the new thread its parent's caller. Ending the run there leaves the rest to inference. */
static void cut_clone(Run *run, Cursor code) {
    for (uint32_t offset = 0; offset < run->end - run->start; offset++) {
        size_t size = arch_match_clone(code);

        if (size) {
            run->end = MIN(run->end, run->start + offset + (uint32_t)size);
            return;
        }
        cursor_take(&code, 1);
    }
}

static Cursor code_at(const CodeMap *map, uint64_t address) {
    VEC_FOREACH(region, &map->regions)
        if (gap_contains(region, address))
            return gap_code(region, address);
    return (Cursor){.failed = true};
}

void roots_correct(Builder *builder, const CodeMap *map) {
    uint32_t root = builder_add_rule(builder, (Rule){.kind = RULE_ROOT}, NULL);
    size_t n_candidates = 0;
    Run *previous = NULL;

    builder_sort(builder);
    VEC_FOREACH(run, &builder->runs) {
        TableRow *rows = &builder->rows.items[run->first_row];

        extend_root(run, rows, root);
        /* clone() is found without reading all code: it has one rule, and the thread's entry comes next. */
        if (rows[0].rule == root && previous && previous->n_rows == 1 &&
            previous->end - previous->start <= CLONE_BYTES_MAX && n_candidates++ < CLONE_CANDIDATES_MAX)
            cut_clone(previous, code_at(map, builder->base + previous->start));
        previous = run;
    }
}
