#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/ini.h"
#include "base/log.h"

#define INI_MAX_BYTES MIB

static char *trim(char *text) {
    char *end = text + strlen(text);

    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static bool is_comment(const char *line) {
    return *line == '#' || *line == ';';
}

/* Joins the lines that continue it, in place, and counts all that it takes. */
static char *take_line(char **rest, unsigned *n_lines) {
    char *line = trim(strsep(rest, "\n"));

    for (++*n_lines; !is_comment(line) && endswith(line, "\\") && *rest; ++*n_lines) {
        char *next = trim(strsep(rest, "\n")), *end = line + strlen(line);
        if (is_comment(next))
            continue;
        end[-1] = ' ';
        memmove(end, next, strlen(next) + 1);
    }
    return line;
}

static int parse_line(IniEntry *entry, char *line, IniHandler *handler, void *userdata) {
    if (!*line || is_comment(line))
        return 0;

    if (*line == '[' && endswith(line, "]")) {
        line[strlen(line) - 1] = '\0';
        entry->section = trim(line + 1);
        return 0;
    }

    char *key = strsep(&line, "=");
    if (!line || !*key)
        return log_error_errno(EINVAL, "%s:%u: expected [Section] or Key=value.", entry->path, entry->line);
    entry->key = trim(key);
    entry->value = trim(line);
    if (!entry->section)
        return log_error_errno(EINVAL, "%s:%u: %s= comes before any [Section].", entry->path, entry->line,
                               entry->key);
    return handler(userdata, entry);
}

static int read_file(const char *path, bool optional, IniHandler *handler, void *userdata) {
    _cleanup_(buffer_deinit) Buffer text = {};
    IniEntry entry = {.path = path};
    unsigned n_lines = 0;

    int r = file_read(AT_FDCWD, path, INI_MAX_BYTES, &text);
    if (r < 0)
        return r == -ENOENT && optional ? 0 : log_error_errno(r, "Cannot read %s: %m", path);
    if (strlen(buffer_text(&text)) != text.size)
        return log_error_errno(EINVAL, "%s: a NUL byte at offset %zu. Save it as UTF-8.", path,
                               strlen(buffer_text(&text)));

    for (char *rest = text.bytes + (startswith(text.bytes, "\xef\xbb\xbf") ? 3 : 0); rest && r >= 0;) {
        entry.line = n_lines + 1;
        r = parse_line(&entry, take_line(&rest, &n_lines), handler, userdata);
    }
    return r;
}

static int is_drop_in(const struct dirent *entry) {
    return entry->d_name[0] != '.' && endswith(entry->d_name, ".conf");
}

int ini_read(const char *path, bool optional, IniHandler *handler, void *userdata) {
    _cleanup_(buffer_deinit) Buffer name = {};
    _cleanup_(freep) struct dirent **entries = NULL;
    int r = read_file(path, optional, handler, userdata);

    buffer_printf(&name, "%s.d", path);
    size_t directory_size = name.size;
    int n = r < 0 ? 0 : scandir(buffer_text(&name), &entries, is_drop_in, alphasort);
    if (n < 0 && errno != ENOENT && errno != ENOTDIR)
        return log_error_errno(errno, "Cannot read %s: %m", buffer_text(&name));

    for (int i = 0; i < n; free(entries[i++])) {
        name.size = directory_size;
        buffer_printf(&name, "/%s", entries[i]->d_name);
        if (r >= 0)
            r = read_file(buffer_text(&name), false, handler, userdata);
    }
    return r;
}
