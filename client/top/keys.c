#include <sys/stat.h>
#include <time.h>

#include "base/file.h"
#include "client/format/format.h"
#include "client/top/keys.h"

static int step(Board *board, int n_rows) {
    board_move(board, n_rows);
    return 0;
}

static int turn_page(Board *board, int direction) {
    board_move(board, direction * (ptrdiff_t)MAX(board->n_rows_shown, 1));
    return 0;
}

static int open_row(Board *board, int unused) {
    return board_open(board);
}

static int go_back(Board *board, int unused) {
    char *search = board->levels[board->depth].search;

    if (*search)
        *search = '\0';
    else if (board->depth)
        board->depth--;
    return board_refill(board);
}

static int group(Board *board, int grouping) {
    if (grouping == GROUPING_STATE && !(board->event && board->event->has_states)) {
        buffer_put_text(&board->message, "Only --wall and --off-cpu record states.");
        return 0;
    }
    board->grouping = (Grouping)grouping;
    board->depth = 0;
    board->levels[0] = (Level){};
    return board_rebuild(board);
}

static int toggle_order(Board *board, int unused) {
    board->by_total = !board->by_total;
    return board_refill(board);
}

static int toggle_recent(Board *board, int unused) {
    board->only_recent = !board->only_recent;
    return board_rebuild(board);
}

static int reset(Board *board, int unused) {
    return board_reset(board);
}

static int toggle_flag(Board *board, int offset) {
    bool *flag = (bool *)((char *)board + offset);

    *flag = !*flag;
    return 0;
}

/* Named after the time, and numbered if that name is taken. */
static void choose_file_name(char *name, size_t size) {
    time_t now = time(NULL);
    struct stat status;
    struct tm local;
    char stem[48];

    strftime(stem, sizeof(stem), "profctl-%Y%m%d-%H%M%S", localtime_r(&now, &local));
    snprintf(name, size, "%s.json", stem);
    for (unsigned n = 2; lstat(name, &status) == 0; n++)
        snprintf(name, size, "%s-%u.json", stem, n);
}

static int save(Board *board, int unused) {
    _cleanup_(freep) char *directory = getcwd(NULL, 0);
    _cleanup_(buffer_deinit) Buffer data = {};
    const char *place = directory ? directory : "the working directory";
    char name[80];

    if (!board->latest) {
        buffer_put_text(&board->message, "There is nothing to save yet.");
        return 0;
    }
    choose_file_name(name, sizeof(name));
    int r = format_json(&board->excerpt.profile, &(FormatOptions){}, &data);
    if (r >= 0)
        r = file_replace(name, DEFFILEMODE, true, data.bytes, data.size);
    if (r < 0)
        buffer_printf(&board->message, "Cannot save: %s in %s", strerror(-r), place);
    else
        buffer_printf(&board->message, "Saved %s in %s", name, place);
    return 0;
}

#define TOGGLE(flag) offsetof(Board, flag), toggle_flag

const Binding bindings[] = {
    {{PRESS_UP, 'k'}, -1, step, "Up Down k j", "Move; also PgUp, PgDn, Home and End"},
    {{PRESS_DOWN, 'j'}, 1, .act = step},
    {{PRESS_PAGE_UP}, -1, .act = turn_page},
    {{PRESS_PAGE_DOWN}, 1, .act = turn_page},
    {{PRESS_HOME, 'g'}, -INT32_MAX, .act = step},
    {{PRESS_END, 'G'}, INT32_MAX, .act = step},
    {{PRESS_ENTER, PRESS_RIGHT},
     0,
     open_row,
     "Enter",
     "A function's callers and callees; a group's functions"},
    {{PRESS_ESCAPE, PRESS_LEFT, PRESS_BACKSPACE}, 0, go_back, "Esc", "Drop the search, or go back"},
    {{'f'}, GROUPING_FUNCTION, group, "f", "Group by function"},
    {{'b'}, GROUPING_FILE, group, "b", "Group by file: the binary or library"},
    {{'t'}, GROUPING_THREAD, group, "t", "Group by thread"},
    {{'p'}, GROUPING_PROCESS, group, "p", "Group by process"},
    {{'u'}, GROUPING_UNIT, group, "u", "Group by unit"},
    {{'w'}, GROUPING_STATE, group, "w", "Group by state, with --wall or --off-cpu"},
    {{'o'}, 0, toggle_order, "o", "Order by self or by total time"},
    {{'/'}, TOGGLE(is_typing), "/", "Search names and files"},
    {{'l'}, 0, toggle_recent, "l", "Show only the last seconds, or all again"},
    {{'r'}, 0, reset, "r", "Reset the counts"},
    {{' '}, TOGGLE(is_paused), "Space", "Pause the screen; sampling goes on"},
    {{'s'}, 0, save, "s", "Save the span on the screen as a JSON profile"},
    {{'?', 'h'}, TOGGLE(shows_help), "?", "This help"},
    {{'q'}, TOGGLE(wants_quit), "q", "Quit"},
    {},
};

static int type_search(Board *board, int key) {
    char *search = board->levels[board->depth].search;
    size_t size = strlen(search);

    if (key == PRESS_ENTER || key == PRESS_ESCAPE)
        board->is_typing = false;
    if (key == PRESS_ESCAPE)
        size = 0;
    else if (key == PRESS_BACKSPACE)
        while (size && ((uint8_t)search[--size] & 0xc0) == 0x80)
            continue;
    else if (key >= ' ' && size + 1 < SEARCH_MAX_BYTES)
        search[size++] = (char)key;
    search[size] = '\0';
    return board_refill(board);
}

int board_press(Board *board, int key) {
    board->message.size = 0;
    if (board->shows_help) {
        board->shows_help = false;
        return 0;
    }
    if (board->is_typing && key <= UINT8_MAX)
        return type_search(board, key);

    for (const Binding *binding = bindings; key && binding->act; binding++)
        ARRAY_FOREACH(bound, binding->keys)
            if (*bound == key)
                return binding->act(board, binding->argument);
    return 0;
}
