/* The terminal, through ncurses. While a screen exists, what is logged to the terminal is held back, and it
 * is shown once the terminal has been restored. */
#pragma once

#include "client/top/page.h"

typedef struct Screen Screen;

/* Fails with -ENOTTY unless stdin and stdout are a terminal that can move its cursor. */
int screen_new(Screen **ret);
void screen_free(Screen *screen);

/* Catches up with the terminal's size, and has the next page drawn from scratch. */
void screen_resize(Screen *screen);
/* An empty page of the screen's size. */
Page screen_page(const Screen *screen);
void screen_draw(Screen *screen, const Page *page);

/* A key as keys.h has it, or -EAGAIN. */
int screen_read_key(Screen *screen);
