/* The table under construction. Each run owns a slice of the rows, which ascend within it; only runs are
 * sorted, and there are a tenth as many. */
#include "daemon/cfi/builder.h"

#include "base/hash.h"

static void pool_deinit(Pool *pool) {
    buffer_deinit(&pool->buffer);
    idmap_deinit(&pool->offsets);
}

static bool pool_intern(Builder *builder, Pool *pool, const void *bytes, size_t size, uint32_t *ret_offset) {
    if (size == 0) {
        *ret_offset = 0;
        return true;
    }

    /* The map holds where a string ends, which is never 0. */
    uint64_t hash = hash_bytes(bytes, size, builder->seed);
    uintptr_t end = (uintptr_t)idmap_get(&pool->offsets, hash);
    if (end < size || memcmp(pool->buffer.bytes + end - size, bytes, size) != 0) {
        end = pool->buffer.size + size;
        if (end > BUILDER_POOL_BYTES_MAX) {
            builder->full = true;
            return false;
        }
        buffer_put(&pool->buffer, bytes, size);
        if (buffer_status(&pool->buffer) < 0 || idmap_put(&pool->offsets, hash, (void *)end) < 0) {
            builder->error = -ENOMEM;
            return false;
        }
    }
    *ret_offset = (uint32_t)(end - size);
    return true;
}

void builder_init(Builder *builder) {
    *builder = (Builder){.seed = hash_seed()};
    builder_add_rule(builder, (Rule){.kind = RULE_NONE}, NULL);
}

void builder_deinit(Builder *builder) {
    vec_deinit(&builder->runs);
    vec_deinit(&builder->rows);
    pool_deinit(&builder->rules);
    pool_deinit(&builder->saves);
    pool_deinit(&builder->expressions);
}

void builder_add_segment(Builder *builder, TableSegment segment) {
    if (builder->n_segments == TABLE_SEGMENTS_MAX) {
        builder->full = true;
        return;
    }
    if (builder->n_segments == 0 || segment.address < builder->base)
        builder->base = segment.address;
    builder->segments[builder->n_segments++] = segment;
}

uint32_t builder_add_rule(Builder *builder, Rule rule, const Location *saves) {
    uint32_t offset;

    if (!pool_intern(builder, &builder->saves, saves, rule.n_saves * sizeof(*saves), &offset))
        return RULE_ID_NONE;
    rule.first_save = offset / sizeof(*saves);
    if (!pool_intern(builder, &builder->rules, &rule, sizeof(rule), &offset))
        return RULE_ID_NONE;
    return offset / sizeof(rule);
}

Location builder_add_expression(Builder *builder, LocationKind kind, Cursor code) {
    uint32_t offset;

    if (code.left > UINT16_MAX || !pool_intern(builder, &builder->expressions, code.at, code.left, &offset))
        return (Location){.kind = LOCATION_UNDEFINED};
    return (Location){.kind = kind, .operand = (uint16_t)code.left, .offset = (int32_t)offset};
}

static bool is_executable(const Builder *builder, uint64_t start, uint64_t size) {
    for (size_t i = 0; i < builder->n_segments; i++) {
        const TableSegment *segment = &builder->segments[i];

        if (start >= segment->address && size <= segment->size &&
            start - segment->address <= segment->size - size)
            return true;
    }
    return false;
}

bool builder_begin_run(Builder *builder, uint64_t start, uint64_t size, bool starts_function) {
    uint64_t offset = start - builder->base;

    builder->rows.n -= builder->open.n_rows;
    builder->open = (Run){};
    if (size == 0 || !is_executable(builder, start, size))
        return false;
    if (offset >= UINT32_MAX || size >= UINT32_MAX - offset) {
        builder->full = true;
        return false;
    }
    builder->open = (Run){
        .start = (uint32_t)offset,
        .end = (uint32_t)(offset + size),
        .first_row = (uint32_t)builder->rows.n,
        .starts_function = starts_function,
    };
    return true;
}

void builder_add_row(Builder *builder, uint64_t address, uint32_t rule) {
    Run *run = &builder->open;
    uint64_t offset = address - builder->base;

    assert(run->n_rows == 0 || builder->rows.items);
    TableRow *last = run->n_rows ? &builder->rows.items[builder->rows.n - 1] : NULL;

    if (offset >= run->end || (last && last->rule == rule))
        return;
    assert(offset >= (last ? last->start : run->start));

    if (last && last->start == offset)
        last->rule = rule;
    else if (builder->rows.n == BUILDER_ROWS_MAX) {
        builder->full = true;
        run->end = (uint32_t)offset;
    } else if (VEC_PUSH(&builder->rows, (TableRow){.start = (uint32_t)offset, .rule = rule}) < 0)
        builder->error = -ENOMEM;
    else
        run->n_rows++;
}

void builder_commit_run(Builder *builder) {
    if (builder->open.n_rows && VEC_PUSH(&builder->runs, builder->open) < 0)
        builder->error = -ENOMEM;
    builder->open = (Run){};
}

static int run_compare(const void *left, const void *right) {
    const Run *a = left, *b = right;

    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->first_row, b->first_row);
}

void builder_sort(Builder *builder) {
    VEC_SORT(&builder->runs, run_compare);
}

typedef struct Flat {
    VEC(TableRow) rows;
    U32Vec functions;
} Flat;

static void flat_deinit(Flat *flat) {
    vec_deinit(&flat->rows);
    vec_deinit(&flat->functions);
}

/* Replaces a row with the same start, and leaves out one that would change nothing. */
static void flat_append(Flat *flat, uint32_t start, uint32_t rule) {
    if (flat->rows.n && flat->rows.items[flat->rows.n - 1].start == start)
        flat->rows.n--;
    if (!flat->rows.n || flat->rows.items[flat->rows.n - 1].rule != rule)
        flat->rows.items[flat->rows.n++] = (TableRow){.start = start, .rule = rule};
}

static int flatten(Builder *builder, Flat *flat) {
    uint32_t covered = 0;

    if (VEC_RESERVE(&flat->rows, builder->rows.n + builder->runs.n) < 0 ||
        VEC_RESERVE(&flat->functions, builder->runs.n) < 0)
        return -ENOMEM;

    builder_sort(builder);
    VEC_FOREACH(run, &builder->runs) {
        const TableRow *rows = builder->rows.items + run->first_row;

        if (run->end <= covered)
            continue;
        if (run->starts_function)
            flat->functions.items[flat->functions.n++] = MAX(run->start, covered);
        for (size_t i = 0; i < run->n_rows; i++)
            flat_append(flat, MAX(rows[i].start, covered), rows[i].rule);
        flat_append(flat, run->end, RULE_ID_NONE);
        covered = run->end;
    }
    return 0;
}

int builder_write(Builder *builder, Buffer *out) {
    _cleanup_(flat_deinit) Flat flat = {};
    const Buffer *rules = &builder->rules.buffer, *saves = &builder->saves.buffer,
                 *expressions = &builder->expressions.buffer;

    int r = builder->error < 0 ? builder->error : flatten(builder, &flat);
    if (r < 0)
        return r;

    TableHeader header = {
        .magic = TABLE_MAGIC,
        .base = builder->base,
        .n_segments = (uint32_t)builder->n_segments,
        .n_rows = (uint32_t)flat.rows.n,
        .n_functions = (uint32_t)flat.functions.n,
        .n_rules = (uint32_t)(rules->size / sizeof(Rule)),
        .n_saves = (uint32_t)(saves->size / sizeof(Location)),
        .expressions_size = (uint32_t)expressions->size,
    };
    buffer_put(out, &header, sizeof(header));
    buffer_put(out, builder->segments, builder->n_segments * sizeof(TableSegment));
    buffer_put(out, flat.rows.items, VEC_BYTES(&flat.rows));
    buffer_put(out, flat.functions.items, VEC_BYTES(&flat.functions));
    buffer_put(out, rules->bytes, rules->size);
    buffer_put(out, saves->bytes, saves->size);
    buffer_put(out, expressions->bytes, expressions->size);
    return buffer_status(out);
}
