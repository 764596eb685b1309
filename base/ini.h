/* Files in systemd's syntax: [Section], Key=value, comments on lines of their own, and a backslash to
 * continue a line. A byte order mark and CRLF line ends make no difference. */
#pragma once

#include "base/macro.h"

typedef struct IniEntry {
    const char *path;
    unsigned line;
    const char *section, *key, *value;
} IniEntry;

typedef int IniHandler(void *userdata, const IniEntry *entry);

/* Reads the file, then the *.conf in the directory PATH.d in order of their names, and stops at the first
 * failure. It logs its own, as the handler must. Only an optional file may be missing. */
int ini_read(const char *path, bool optional, IniHandler *handler, void *userdata);
