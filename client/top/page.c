#include <stdarg.h>
#include <wchar.h>

#include "base/text.h"
#include "client/top/page.h"

typedef struct Glyph {
    size_t size, n_columns;
    bool is_printable;
} Glyph;

static Glyph glyph_at(const char *text) {
    uint32_t code_point;
    size_t size = utf8_decode(text, strnlen(text, 4), &code_point);
    int width = size ? wcwidth((wchar_t)code_point) : -1;

    return (Glyph){MAX(size, 1), width < 0 ? 1 : (size_t)width, width >= 0};
}

size_t text_columns(const char *text) {
    size_t n_columns = 0;

    for (; *text; text += glyph_at(text).size)
        n_columns += glyph_at(text).n_columns;
    return n_columns;
}

void page_deinit(Page *page) {
    buffer_deinit(&page->text);
    vec_deinit(&page->spans);
}

static void put_glyphs(Page *page, const char *text, size_t end_column) {
    for (Glyph glyph; *text; text += glyph.size) {
        glyph = glyph_at(text);
        if (page->column + glyph.n_columns > end_column)
            break;
        buffer_put(&page->text, glyph.is_printable ? text : "?", glyph.is_printable ? glyph.size : 1);
        page->column += glyph.n_columns;
    }
}

void page_put_within(Page *page, Colour colour, const char *text, size_t n_columns) {
    Span span = {page->line, page->column, page->text.size, .colour = colour, .is_inverse = page->is_inverse};
    _cleanup_(buffer_deinit) Buffer inert = {};

    n_columns = MIN(n_columns, page->width - page->column);
    if (page->line >= page->height || n_columns == 0)
        return;

    put_inert(&inert, text);
    bool is_cut = text_columns(buffer_text(&inert)) > n_columns;
    put_glyphs(page, buffer_text(&inert), span.column + n_columns - is_cut);
    if (is_cut)
        put_glyphs(page, "~", page->width);

    span.size = page->text.size - span.offset;
    if (VEC_PUSH(&page->spans, span) < 0 || inert.failed)
        page->text.failed = true;
}

void page_put(Page *page, Colour colour, const char *text) {
    page_put_within(page, colour, text, PAGE_UNLIMITED);
}

void page_printf(Page *page, Colour colour, const char *format, ...) {
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0) {
        page->text.failed = true;
        return;
    }
    page_put(page, colour, text);
    free(text);
}

void page_pad(Page *page, size_t column) {
    column = MIN(column, page->width);
    if (column > page->column)
        page_printf(page, COLOUR_PLAIN, "%*s", (int)(column - page->column), "");
}

void page_end_line(Page *page) {
    if (page->is_inverse && page->width != PAGE_UNLIMITED)
        page_pad(page, page->width);
    if (page->line < page->height)
        buffer_put_char(&page->text, '\n');
    page->line++;
    page->column = 0;
    page->is_inverse = false;
}

void page_put_paragraph(Page *page, Colour colour, const char *text) {
    _cleanup_(freep) char *copy = strdup(text);

    page->text.failed |= !copy;
    for (char *rest = copy, *word; (word = strsep(&rest, " "));) {
        if (page->column && page->column + 1 + text_columns(word) > page->width)
            page_end_line(page);
        page_printf(page, colour, "%s%s", page->column ? " " : "", word);
    }
    page_end_line(page);
}
