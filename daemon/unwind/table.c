/* Unwind tables in the daemon. The bytes come from a worker that has parsed a user's file, so they are copied
 * and then checked once; after that every index, register number and expression in them is in range. */
#include "daemon/unwind/table.h"

#include "daemon/unwind/arch.h"

#define CACHE_SLOTS_MIN 16
#define CACHE_SLOTS_MAX 2048
#define ROWS_PER_CACHE_SLOT 16
#define PAGE_BYTES_MIN 4096
#define KEYS_PER_BUCKET 8

/* Ascending keys, and where those of each stretch of addresses begin. At a low rate every step of a search
 * misses the CPU's caches, and this leaves two or three steps. */
typedef struct KeyIndex {
    const uint32_t *keys;
    size_t n_keys, stride; /* in words */
    unsigned shift;
    size_t n_buckets;
    uint32_t *n_before; /* for each bucket, and for the end of the last */
} KeyIndex;

struct UnwindTable {
    TableHeader header;
    const TableSegment *segments;
    const TableRow *rows;
    const uint32_t *functions;
    const Rule *rules;
    const Location *saves;
    const uint8_t *expressions;

    KeyIndex row_index, function_index;

    /* Direct-mapped. A slot holds an offset plus one, so that a zeroed one matches nothing. */
    TableRow *cache;
    size_t n_cache_slots;

    size_t size;
    uint64_t bytes[];
};

static const Rule no_rule = {.kind = RULE_NONE};

static int key_index_init(KeyIndex *index, const uint32_t *keys, size_t n_keys, size_t stride) {
    uint64_t last = n_keys ? keys[(n_keys - 1) * stride] : 0;
    unsigned shift = 0;

    while (last >> shift > n_keys / KEYS_PER_BUCKET)
        shift++;
    *index = (KeyIndex){keys, n_keys, stride, shift, (last >> shift) + 1, NULL};
    index->n_before = calloc(index->n_buckets + 1, sizeof(uint32_t));
    if (!index->n_before)
        return -ENOMEM;

    for (size_t bucket = 1, n = 0; bucket <= index->n_buckets; bucket++) {
        while (n < n_keys && (uint64_t)keys[n * stride] >> shift < bucket)
            n++;
        index->n_before[bucket] = (uint32_t)n;
    }
    return 0;
}

/* How many of the keys are at most the given one. */
static size_t key_index_count(const KeyIndex *index, uint32_t key) {
    size_t bucket = (uint64_t)key >> index->shift;

    if (bucket >= index->n_buckets)
        return index->n_keys;

    size_t low = index->n_before[bucket], n = index->n_before[bucket + 1] - low;
    while (n > 1) {
        size_t half = n / 2;
        low += index->keys[(low + half) * index->stride] <= key ? half : 0;
        n -= half;
    }
    return low + (n && index->keys[low * index->stride] <= key);
}

static bool table_split(UnwindTable *table) {
    Cursor cursor = cursor_of(table->bytes, table->size);
    TableHeader *header = &table->header;

    cursor_read(&cursor, header, sizeof(*header));
    table->segments = cursor_take_array(&cursor, header->n_segments, sizeof(TableSegment));
    table->rows = cursor_take_array(&cursor, header->n_rows, sizeof(TableRow));
    table->functions = cursor_take_array(&cursor, header->n_functions, sizeof(uint32_t));
    table->rules = cursor_take_array(&cursor, header->n_rules, sizeof(Rule));
    table->saves = cursor_take_array(&cursor, header->n_saves, sizeof(Location));
    table->expressions = cursor_take(&cursor, header->expressions_size);
    return !cursor.failed && cursor.left == 0 && header->magic == TABLE_MAGIC &&
           header->n_segments <= TABLE_SEGMENTS_MAX;
}

static bool location_is_valid(const UnwindTable *table, const Location *location) {
    if (location->kind >= LOCATION_KIND_COUNT || location->target >= REGISTERS_MAX)
        return false;
    if (location->kind == LOCATION_AT_EXPRESSION || location->kind == LOCATION_IS_EXPRESSION)
        return location->offset >= 0 &&
               (uint64_t)location->offset + location->operand <= table->header.expressions_size;
    return location->operand < REGISTERS_MAX;
}

static bool rule_is_valid(const UnwindTable *table, const Rule *rule) {
    if (rule->kind == RULE_STEP && rule->cfa.kind != LOCATION_IS_REGISTER &&
        rule->cfa.kind != LOCATION_IS_EXPRESSION)
        return false;
    return rule->kind < RULE_KIND_COUNT && rule->n_saves <= REGISTERS_MAX &&
           (uint64_t)rule->first_save + rule->n_saves <= table->header.n_saves &&
           location_is_valid(table, &rule->cfa) && location_is_valid(table, &rule->return_address);
}

static bool table_is_valid(const UnwindTable *table) {
    const TableHeader *header = &table->header;

    for (size_t i = 0; i < header->n_rows; i++)
        if (table->rows[i].rule >= header->n_rules || (i && table->rows[i].start <= table->rows[i - 1].start))
            return false;
    for (size_t i = 1; i < header->n_functions; i++)
        if (table->functions[i] <= table->functions[i - 1])
            return false;
    for (size_t i = 0; i < header->n_rules; i++)
        if (!rule_is_valid(table, &table->rules[i]))
            return false;
    for (size_t i = 0; i < header->n_saves; i++)
        if (!location_is_valid(table, &table->saves[i]))
            return false;
    return true;
}

int unwind_table_new(const void *bytes, size_t size, UnwindTable **ret) {
    if (size < sizeof(TableHeader))
        return -EBADMSG;

    _cleanup_(unwind_table_freep) UnwindTable *table = malloc(sizeof(*table) + size);
    if (!table)
        return -ENOMEM;
    *table = (UnwindTable){.size = size, .n_cache_slots = CACHE_SLOTS_MIN};
    memcpy(table->bytes, bytes, size);
    if (!table_split(table) || !table_is_valid(table))
        return -EBADMSG;

    while (table->n_cache_slots < MIN(CACHE_SLOTS_MAX, table->header.n_rows / ROWS_PER_CACHE_SLOT))
        table->n_cache_slots *= 2;
    table->cache = calloc(table->n_cache_slots, sizeof(*table->cache));
    if (!table->cache ||
        key_index_init(&table->row_index, (const uint32_t *)table->rows, table->header.n_rows,
                       sizeof(TableRow) / sizeof(uint32_t)) < 0 ||
        key_index_init(&table->function_index, table->functions, table->header.n_functions, 1) < 0)
        return -ENOMEM;

    *ret = TAKE_PTR(table);
    return 0;
}

void unwind_table_free(UnwindTable *table) {
    if (!table)
        return;
    free(table->row_index.n_before);
    free(table->function_index.n_before);
    free(table->cache);
    free(table);
}

size_t unwind_table_size_bytes(const UnwindTable *table) {
    return sizeof(*table) + table->size + table->n_cache_slots * sizeof(*table->cache) +
           (table->row_index.n_buckets + table->function_index.n_buckets + 2) * sizeof(uint32_t);
}

static uint64_t overlap(uint64_t a_start, uint64_t a_end, uint64_t b_start, uint64_t b_end) {
    uint64_t start = MAX(a_start, b_start), end = MIN(a_end, b_end);

    return end > start ? end - start : 0;
}

bool unwind_table_bias(const UnwindTable *table, uint64_t start, uint64_t size, uint64_t offset,
                       uint64_t *ret) {
    const uint64_t page_mask = PAGE_BYTES_MIN - 1;
    const TableSegment *best = NULL;
    uint64_t best_shared = 0, best_excess = 0;

    /* Segments can share a page of the file, which is then mapped once for each. The mapping belongs to the
     * one whose pages cover most of it, and among equals to the one with the fewest other pages. */
    for (size_t i = 0; i < table->header.n_segments; i++) {
        const TableSegment *segment = &table->segments[i];
        uint64_t first = segment->offset & ~page_mask;
        uint64_t end = (segment->offset + segment->size + page_mask) & ~page_mask;
        uint64_t shared = overlap(first, end, offset, offset + size), excess = end - first - shared;

        if (shared > best_shared || (shared == best_shared && excess < best_excess)) {
            best = segment;
            best_shared = shared;
            best_excess = excess;
        }
    }
    if (!best)
        return false;
    *ret = (start - offset) - (best->address - best->offset);
    return true;
}

static const TableRow *table_find_row(const UnwindTable *table, uint64_t offset) {
    if (offset >= UINT32_MAX)
        return NULL;

    size_t n = key_index_count(&table->row_index, (uint32_t)offset);
    return n ? &table->rows[n - 1] : NULL;
}

uint64_t unwind_table_function(const UnwindTable *table, uint64_t address) {
    uint64_t offset = address - table->header.base;
    const TableRow *row = table_find_row(table, offset);

    if (!row || table->rules[row->rule].kind == RULE_NONE)
        return 0;

    size_t n = key_index_count(&table->function_index, (uint32_t)offset);
    return n ? table->header.base + table->functions[n - 1] : 0;
}

const Rule *unwind_table_rule(UnwindTable *table, uint64_t address) {
    uint64_t offset = address - table->header.base;

    if (offset >= UINT32_MAX)
        return &no_rule;

    TableRow *slot = &table->cache[(offset ^ offset >> 11) & (table->n_cache_slots - 1)];
    if (slot->start != offset + 1) {
        const TableRow *row = table_find_row(table, offset);
        if (!row)
            return &no_rule;
        *slot = (TableRow){.start = (uint32_t)offset + 1, .rule = row->rule};
    }
    return &table->rules[slot->rule];
}

const Location *unwind_table_saves(const UnwindTable *table, const Rule *rule) {
    return table->saves + rule->first_save;
}

Cursor unwind_table_expression(const UnwindTable *table, const Location *location) {
    return cursor_of(table->expressions + location->offset, location->operand);
}
