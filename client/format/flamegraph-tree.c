/* Copies each side's View into the one tree, then finds every function's hottest line in the profile. */
#include "client/format/flamegraph-tree.h"
#include "base/text.h"
#include "client/format/calls.h"

typedef struct Copier {
    FlameTree *tree;
    Side side;
    View view;
    bool joins_threads;  /* the view's groups are threads, and ours are their names */
    uint32_t *functions; /* ours, by the view's */
    uint32_t *nodes;     /* likewise */
    uint32_t thread;     /* of the group that is being walked */
} Copier;

typedef struct Line {
    uint32_t function, path, number, reserved;
    uint64_t samples;
} Line;

typedef struct LineCounter {
    FlameTree *tree;
    const Profile *profile;
    VEC(Line) lines;
    Index index;
    Buffer text;
} LineCounter;

void flame_tree_deinit(FlameTree *tree) {
    string_table_deinit(&tree->strings);
    vec_deinit(&tree->functions);
    vec_deinit(&tree->nodes);
    vec_deinit(&tree->stacks);
    vec_deinit(&tree->threads);
    index_deinit(&tree->function_index);
    index_deinit(&tree->node_index);
    index_deinit(&tree->stack_index);
    index_deinit(&tree->thread_index);
}

static void copier_deinit(Copier *copier) {
    view_deinit(&copier->view);
    free(copier->functions);
    free(copier->nodes);
}

static void line_counter_deinit(LineCounter *counter) {
    vec_deinit(&counter->lines);
    index_deinit(&counter->index);
    buffer_deinit(&counter->text);
}

static int add_string(FlameTree *tree, const char *text, uint32_t *ret) {
    return string_table_intern(&tree->strings, text, strlen(text), ret);
}

static FlameKey make_key(const FlameTree *tree, uint32_t name, uint32_t file, FunctionKind kind) {
    if (!tree->compares)
        return (FlameKey){name, file, kind};
    return (FlameKey){.name = name, .kind = kind == FUNCTION_INLINED ? FUNCTION_NATIVE : kind};
}

static int copy_function(Copier *copier, const ViewFunction *from, uint32_t *ret) {
    FlameTree *tree = copier->tree;
    const char *text = view_string(&copier->view, from->name);
    /* A thread's group is spelled NAME-PID/TID. */
    const char *ids = copier->joins_threads && from->kind == FUNCTION_GROUP ? strrchr(text, '-') : NULL;
    uint32_t name, file;

    if (string_table_intern(&tree->strings, text, ids ? (size_t)(ids - text) : strlen(text), &name) < 0 ||
        add_string(tree, view_string(&copier->view, from->file), &file) < 0)
        return -ENOMEM;

    FlameFunction function = {.key = make_key(tree, name, file, from->kind), .file = file};
    return INDEX_INTERN(&tree->function_index, &tree->functions, &function, sizeof(FlameKey), ret);
}

static int enter_group(Copier *copier, uint32_t view_node) {
    FlameTree *tree = copier->tree;
    const char *label = view_string(&copier->view, view_function_of(&copier->view, view_node)->name);
    FlameThread thread = {.group = copier->nodes[view_node]};

    if (add_string(tree, label, &thread.label) < 0)
        return -ENOMEM;
    return INDEX_INTERN(&tree->thread_index, &tree->threads, &thread, sizeof(thread), &copier->thread);
}

/* Most nodes have one child, so a first child is found through its parent and only later ones are hashed. */
static int find_node(FlameTree *tree, FlameNode node, uint32_t *ret) {
    uint32_t first = tree->nodes.items[node.parent].first_child;

    if (first && tree->nodes.items[first].function != node.function)
        return INDEX_INTERN(&tree->node_index, &tree->nodes, &node, offsetof(FlameNode, first_child), ret);
    if (!first && VEC_PUSH(&tree->nodes, node) < 0)
        return -ENOMEM;
    *ret = tree->nodes.items[node.parent].first_child = first ?: (uint32_t)tree->nodes.n - 1;
    return 0;
}

static int copy_node(Copier *copier, uint32_t view_node) {
    FlameTree *tree = copier->tree;
    const ViewNode *from = &copier->view.nodes.items[view_node];
    FlameNode node = {.parent = copier->nodes[from->parent], .function = copier->functions[from->function]};
    uint32_t id;

    int r = find_node(tree, node, &copier->nodes[view_node]);
    if (r >= 0 && from->parent == VIEW_ROOT)
        r = enter_group(copier, view_node);
    if (r < 0 || from->self == 0)
        return r;

    FlameStack stack = {.thread = copier->thread, .node = copier->nodes[view_node]};
    if (INDEX_INTERN(&tree->stack_index, &tree->stacks, &stack, offsetof(FlameStack, samples), &id) < 0)
        return -ENOMEM;
    tree->stacks.items[id].samples[copier->side] += from->self;

    uint32_t blamed = copier->view.nodes.items[view_blame(&copier->view, view_node)].function;
    tree->functions.items[copier->functions[blamed]].self[copier->side] += from->self;
    return 0;
}

/* The view's totals cannot be added up: two of its functions on one stack may be one of ours. */
static int copy_nodes(Copier *copier) {
    FlameTree *tree = copier->tree;
    _cleanup_(freep) uint32_t *n_active = calloc(tree->functions.n, sizeof(uint32_t));
    int r = n_active ? 0 : -ENOMEM;

    for (ViewWalk walk = {}; r >= 0 && view_walk(&copier->view, &walk);) {
        const ViewNode *node = &copier->view.nodes.items[walk.node];
        uint32_t function = copier->functions[node->function];

        if (walk.leaving) {
            n_active[function]--;
            continue;
        }
        if (n_active[function]++ == 0)
            tree->functions.items[function].total[copier->side] += node->total;
        r = copy_node(copier, walk.node);
    }
    return r;
}

static int add_side(FlameTree *tree, Side side, GroupBy group_by) {
    _cleanup_(copier_deinit) Copier copier = {
        .tree = tree, .side = side, .joins_threads = group_by == GROUP_BY_NAME && !tree->compares};
    const View *view = &copier.view;
    /* Both sides must blame alike, or waits would seem to move. */
    ViewOptions options = {.group_by = copier.joins_threads ? GROUP_BY_THREAD : group_by,
                           .blames_by_name = tree->compares && !tree->profiles[!side]->files.n};

    int r = view_init(&copier.view, tree->profiles[side], options);
    if (r < 0)
        return r;
    tree->samples[side] = view->nodes.items[VIEW_ROOT].total;

    copier.functions = calloc(view->functions.n, sizeof(uint32_t));
    copier.nodes = calloc(view->nodes.n, sizeof(uint32_t));
    if (!copier.functions || !copier.nodes)
        return -ENOMEM;
    for (size_t i = 0; r >= 0 && i < view->functions.n; i++)
        r = copy_function(&copier, &view->functions.items[i], &copier.functions[i]);
    return r < 0 ? r : copy_nodes(&copier);
}

static int add_inert(LineCounter *counter, const char *text, uint32_t *ret) {
    counter->text.size = 0;
    put_inert(&counter->text, text);
    text = buffer_text(&counter->text);
    return counter->text.failed ? -ENOMEM : add_string(counter->tree, text, ret);
}

static int count_line(LineCounter *counter, const Call *call, uint64_t samples) {
    const ProfileSource *source = call->source;
    FlameTree *tree = counter->tree;
    Line line = {.number = source->line};
    uint32_t name, file, id;

    if (add_inert(counter, profile_string(counter->profile, source->function), &name) < 0 ||
        add_inert(counter, path_basename(call_binary(call)), &file) < 0 ||
        add_inert(counter, profile_string(counter->profile, source->path), &line.path) < 0)
        return -ENOMEM;

    FlameKey key = make_key(tree, name, file, call_kind(call));
    FlameFunction *function = INDEX_FIND(&tree->function_index, &tree->functions, &key, sizeof(key));
    if (!function)
        return 0;
    line.function = (uint32_t)(function - tree->functions.items);
    if (INDEX_INTERN(&counter->index, &counter->lines, &line, offsetof(Line, samples), &id) < 0)
        return -ENOMEM;

    uint64_t sum = counter->lines.items[id].samples += samples;
    if (sum > function->line_samples) {
        function->path = line.path;
        function->line = line.number;
        function->line_samples = sum;
    }
    return 0;
}

static int count_frame(LineCounter *counter, uint32_t frame, uint64_t samples) {
    CALL_FOREACH(call, counter->profile, frame)
        if (call.source->path && count_line(counter, &call, samples) < 0)
            return -ENOMEM;
    return 0;
}

static int find_hottest_lines(FlameTree *tree, const Profile *profile) {
    _cleanup_(line_counter_deinit) LineCounter counter = {.tree = tree, .profile = profile};
    _cleanup_(freep) uint64_t *by_node = calloc(profile->nodes.n + 1, sizeof(uint64_t));
    _cleanup_(freep) uint64_t *by_frame = calloc(profile->frames.n + 1, sizeof(uint64_t));
    int r = 0;

    if (!by_node || !by_frame)
        return -ENOMEM;
    VEC_FOREACH(stack, &profile->stacks)
        if (stack->node != PROFILE_NONE)
            by_node[stack->node] += stack->count;
    for (size_t i = profile->nodes.n; i-- > 0;) {
        const ProfileNode *node = &profile->nodes.items[i];

        by_frame[node->frame] += by_node[i];
        if (node->parent != PROFILE_NONE)
            by_node[node->parent] += by_node[i];
    }
    for (uint32_t i = 0; r >= 0 && i < profile->frames.n; i++)
        if (by_frame[i])
            r = count_frame(&counter, i, by_frame[i]);
    return r;
}

int flame_tree_init(FlameTree *tree, const Profile *before, const Profile *after, GroupBy group_by) {
    uint32_t empty;

    *tree = (FlameTree){.compares = before, .profiles = {before, after}};
    /* The root's function is the first of the view that is added first. */
    if (add_string(tree, "", &empty) < 0 || VEC_PUSH(&tree->nodes, (FlameNode){}) < 0)
        return -ENOMEM;

    int r = add_side(tree, SIDE_AFTER, group_by);
    if (r >= 0 && before)
        r = add_side(tree, SIDE_BEFORE, group_by);
    return r < 0 ? r : find_hottest_lines(tree, after);
}
