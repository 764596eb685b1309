/* Lays a board out on a page. */
#pragma once

#include "client/top/board.h"
#include "client/top/page.h"

#define SNAPSHOT_ROWS_MAX 25

/* With a cursor and a line of keys. It scrolls the board so that the cursor is on the page. */
void layout_screen(Page *page, Board *board);
/* The header and the first rows, for a page without limits. */
void layout_snapshot(Page *page, const Board *board);
