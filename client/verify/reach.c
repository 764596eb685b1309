/* A breadth-first search over functions. Tail calls, jumps to a function's cold part and running on into the
 * next function are all one thing here: an exit. It errs only towards REACH_MAYBE and REACH_YES. */
#include "client/verify/reach.h"

/* Beyond this many the answer is REACH_MAYBE. */
#define PLACES_MAX 512

typedef struct Search {
    Place goal;
    const Body *goal_body; /* or NULL */
    Place places[PLACES_MAX];
    size_t n_places;
    bool is_open;
} Search;

static void add_place(Search *search, Code *code, uint64_t address) {
    const Range *function = ranges_find(&code->layout.functions, address);

    /* One piece of CFI covers a whole PLT, but each stub goes its own way. */
    if (function && !ranges_find(&code->layout.stubs, address))
        address = function->start;
    for (size_t i = 0; i < search->n_places; i++)
        if (search->places[i].code == code && search->places[i].address == address)
            return;
    if (search->n_places < PLACES_MAX)
        search->places[search->n_places++] = (Place){code, address};
    else
        search->is_open = true;
}

/* A name is looked up in the goal's file. If that lacks it, some other file has it and may jump anywhere. */
static void add_import(Search *search, const char *name) {
    Code *code = search->goal.code;
    const Link *export = name ? layout_next_export(&code->layout, name, NULL) : NULL;

    /* The first call through a slot goes by way of the PLT's head and the dynamic loader. */
    if (!export || code->layout.is_loader || ranges_find(&code->layout.stubs, search->goal.address))
        search->is_open = true;
    for (; export; export = layout_next_export(&code->layout, name, export))
        if (export->is_ifunc)
            search->is_open = true;
        else
            add_place(search, code, export->address);
}

static void add_target(Search *search, Code *code, const Instruction *instruction) {
    if (instruction->aim == AIM_DIRECT)
        add_place(search, code, instruction->target);
    else if (instruction->aim == AIM_SLOT)
        add_import(search, layout_import_at(&code->layout, instruction->target));
    else
        search->is_open = true;
}

static bool covers_goal(const Search *search, const Code *code, Range range) {
    return code == search->goal.code && range_contains(range, search->goal.address);
}

/* A piece that only exceptions enter is known to be part of a function by jumping back into its middle. */
static bool goal_is_piece_of(const Search *search, const Code *code, const Body *body) {
    if (code != search->goal.code || !search->goal_body)
        return false;
    VEC_FOREACH(exit, &search->goal_body->exits)
        if (exit->aim == AIM_DIRECT && exit->target > body->range.start && exit->target < body->range.end)
            return true;
    return false;
}

static bool visit_stub(Search *search, Place place) {
    Instruction jump;

    if (!code_stub_at(place.code, place.address, &jump)) {
        search->is_open = true;
        return false;
    }
    add_target(search, place.code, &jump);
    return covers_goal(search, place.code, (Range){place.address, jump.end});
}

/* Returns whether the goal is there, or -ENOMEM. */
static int visit(Search *search, Place place) {
    const Body *body = NULL;

    if (!ranges_find(&place.code->layout.stubs, place.address) &&
        code_body_at(place.code, place.address, &body) < 0)
        return -ENOMEM;
    if (!body)
        return visit_stub(search, place);

    VEC_FOREACH(exit, &body->exits)
        add_target(search, place.code, exit);
    return covers_goal(search, place.code, body->range) || goal_is_piece_of(search, place.code, body);
}

int reach_from_call(Code *code, const Instruction *call, Place goal) {
    Search search = {.goal = goal};

    if (code_body_at(goal.code, goal.address, &search.goal_body) < 0)
        return -ENOMEM;
    add_target(&search, code, call);
    for (size_t i = 0; i < search.n_places; i++) {
        int r = visit(&search, search.places[i]);
        if (r != 0)
            return r < 0 ? r : REACH_YES;
    }
    return search.is_open ? REACH_MAYBE : REACH_NO;
}
