#include "client/top/table.h"
#include "base/hash.h"

/* One section in the making. Its rows are in slots: one for each function of the view, or for each string if
 * the rows are files. */
typedef struct Tally {
    const View *view;
    const Query *query;
    Section section;
    Grouping grouping;
    uint32_t function; /* the query's, or VIEW_NONE */
    uint32_t group;    /* the function that names the group which is being walked */
    bool *is_within;   /* by function: whether it is the query's group, or in the query's file */
    Row *rows;
    uint32_t *n_active; /* how often the walk's path passes through each slot */
} Tally;

static void tally_deinit(Tally *tally) {
    free(tally->is_within);
    free(tally->rows);
    free(tally->n_active);
}

GroupBy grouping_group_by(Grouping grouping) {
    static const GroupBy table[GROUPING_COUNT] = {[GROUPING_THREAD] = GROUP_BY_THREAD,
                                                  [GROUPING_PROCESS] = GROUP_BY_PROCESS,
                                                  [GROUPING_UNIT] = GROUP_BY_UNIT};

    return table[grouping];
}

static Row row_named(const char *name, const char *file, FunctionKind kind) {
    RowId id = hash_bytes(name, strlen(name), hash_bytes(file, strlen(file), kind)) | 1;

    return (Row){.id = id, .kind = kind, .name = name, .file = file};
}

static Row row_of_file(const View *view, uint32_t file) {
    return row_named(*view_string(view, file) ? view_string(view, file) : "[unknown]", "", FUNCTION_GROUP);
}

static Row row_of_function(const View *view, uint32_t number) {
    const ViewFunction *function = &view->functions.items[number];

    return row_named(view_string(view, function->name), view_string(view, function->file), function->kind);
}

/* Finds what the query names. */
static void tally_resolve(Tally *tally) {
    const Query *query = tally->query;
    const View *view = tally->view;

    for (uint32_t i = 0; (query->within || query->function) && i < view->functions.n; i++) {
        RowId id = row_of_function(view, i).id;

        if (id == query->function)
            tally->function = i;
        if (query->grouping == GROUPING_FILE)
            id = row_of_file(view, view->functions.items[i].file).id;
        tally->is_within[i] = id == query->within;
    }
}

static bool tally_covers(const Tally *tally, uint32_t function) {
    const Query *query = tally->query;

    if (!query->within)
        return true;
    /* Calls lead out of a file, but not out of a thread. */
    if (query->grouping == GROUPING_FILE)
        return query->function || tally->is_within[function];
    return tally->is_within[tally->group];
}

static bool is_group(const ViewFunction *function) {
    return function->kind == FUNCTION_GROUP || function->kind == FUNCTION_STATE;
}

/* The slot that the node counts for, or VIEW_NONE. */
static uint32_t tally_slot(const Tally *tally, const ViewNode *node) {
    const ViewFunction *functions = tally->view->functions.items;
    uint32_t own = node->function, caller = tally->view->nodes.items[node->parent].function;

    if (!function_is_code(&functions[own]) || !tally_covers(tally, own))
        return VIEW_NONE;
    if (tally->section == SECTION_CALLERS)
        return own == tally->function && !is_group(&functions[caller]) ? caller : VIEW_NONE;
    if (tally->section == SECTION_CALLEES)
        return caller == tally->function ? own : VIEW_NONE;
    if (tally->query->function)
        return own == tally->function ? own : VIEW_NONE;
    if (tally->grouping == GROUPING_FILE)
        return functions[own].file;
    return tally->grouping == GROUPING_FUNCTION ? own : tally->group;
}

static void tally_count_self(Tally *tally, uint32_t node) {
    const ViewNode *nodes = tally->view->nodes.items;
    uint32_t slot = tally_slot(tally, &nodes[view_blame(tally->view, node)]);

    if (slot != VIEW_NONE)
        tally->rows[slot].self += nodes[node].self;
}

static void tally_count(Tally *tally) {
    FunctionKind group_kind = tally->query->grouping == GROUPING_STATE ? FUNCTION_STATE : FUNCTION_GROUP;

    for (ViewWalk walk = {}; view_walk(tally->view, &walk);) {
        const ViewNode *node = &tally->view->nodes.items[walk.node];

        if (view_function_of(tally->view, walk.node)->kind == group_kind)
            tally->group = node->function;
        if (node->self && !walk.leaving)
            tally_count_self(tally, walk.node);

        uint32_t slot = tally_slot(tally, node);
        if (slot == VIEW_NONE)
            continue;
        if (walk.leaving) {
            tally->n_active[slot]--;
            continue;
        }
        if (tally->n_active[slot]++ == 0)
            tally->rows[slot].total += node->total;
    }
}

static bool tally_keeps(const Tally *tally, const Row *row) {
    const char *search = tally->query->search;

    return !search || (tally->query->function && row->section == SECTION_MAIN) ||
           strcasestr(row->name, search) || strcasestr(row->file, search);
}

/* Moves the counts into the table, and leaves the slots empty. */
static int tally_collect(Tally *tally, size_t n_slots, Table *table) {
    for (uint32_t slot = 0; slot < n_slots; slot++) {
        if (!tally->rows[slot].total)
            continue;

        Row row = (tally->grouping == GROUPING_FILE ? row_of_file : row_of_function)(tally->view, slot);
        row.section = tally->section;
        row.self = tally->rows[slot].self;
        row.total = tally->rows[slot].total;
        tally->rows[slot] = (Row){};
        if (tally_keeps(tally, &row) && VEC_PUSH(table, row) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int compare_by_total(const void *a, const void *b) {
    const Row *x = a, *y = b;

    return COMPARE(x->section, y->section)
               ?: COMPARE(y->total, x->total)
               ?: COMPARE(y->self, x->self) ?: strcmp(x->name, y->name) ?: COMPARE(x->id, y->id);
}

static int compare_by_self(const void *a, const void *b) {
    const Row *x = a, *y = b;

    return COMPARE(y->self, x->self) ?: compare_by_total(a, b);
}

int table_fill(Table *table, const View *view, const Query *query) {
    size_t n_slots = MAX(view->functions.n, view->strings.offsets.n);
    _cleanup_(tally_deinit) Tally tally = {
        .view = view,
        .query = query,
        .grouping = query->within || query->function ? GROUPING_FUNCTION : query->grouping,
        .function = VIEW_NONE,
        .is_within = calloc(n_slots, sizeof(bool)),
        .rows = calloc(n_slots, sizeof(Row)),
        .n_active = calloc(n_slots, sizeof(uint32_t)),
    };

    table->n = 0;
    if (!tally.is_within || !tally.rows || !tally.n_active)
        return -ENOMEM;
    tally_resolve(&tally);
    for (; tally.section < (query->function ? SECTION_COUNT : SECTION_MAIN + 1); tally.section++) {
        tally_count(&tally);
        if (tally_collect(&tally, n_slots, table) < 0)
            return -ENOMEM;
    }
    VEC_SORT(table, query->by_total || query->function ? compare_by_total : compare_by_self);
    return 0;
}
