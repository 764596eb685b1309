#include <fcntl.h>

#include "base/file.h"
#include "base/log.h"
#include "client/format/read.h"
#include "client/input.h"

int input_load_with_text(const char *path, Buffer *text, Profile **ret) {
    bool is_stdin = streq(path, "-");
    const char *name = is_stdin ? "stdin" : path;
    ProfileError error;

    int r = is_stdin ? fd_read_all(STDIN_FILENO, READ_MAX_BYTES, text)
                     : file_read(AT_FDCWD, path, READ_MAX_BYTES, text);
    if (r < 0)
        return log_error_errno(r, "Cannot read %s: %m. Name a saved profile.", name);

    r = profile_read(cursor_of(text->bytes, text->size), ret, &error);
    if (r == -ENOMEM)
        return log_oom();
    if (r < 0)
        return log_error_errno(r, "Cannot read %s: %s. Give a profile as JSON, pprof or folded stacks.", name,
                               error.text);
    return 0;
}

int input_load(const char *path, Profile **ret) {
    _cleanup_(buffer_deinit) Buffer text = {};

    return input_load_with_text(path, &text, ret);
}
