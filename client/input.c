#include <fcntl.h>

#include "base/file.h"
#include "base/log.h"
#include "client/input.h"
#include "proto/profile-json.h"

#define INPUT_MAX_BYTES (1024 * MIB)

int input_load_with_text(const char *path, Buffer *text, Profile **ret) {
    bool is_stdin = streq(path, "-");
    const char *name = is_stdin ? "stdin" : path;
    ProfileError error;

    int r = is_stdin ? fd_read_all(STDIN_FILENO, INPUT_MAX_BYTES, text)
                     : file_read(AT_FDCWD, path, INPUT_MAX_BYTES, text);
    if (r < 0)
        return log_error_errno(r, "Cannot read %s: %m. Name a saved profile.", name);

    r = profile_from_json(text->bytes, text->size, ret, &error);
    if (r == -ENOMEM)
        return log_oom();
    if (r < 0)
        return log_error_errno(r, "Cannot read %s: %s. Give a profile that was saved as JSON.", name,
                               error.text);
    return 0;
}

int input_load(const char *path, Profile **ret) {
    _cleanup_(buffer_deinit) Buffer text = {};

    return input_load_with_text(path, &text, ret);
}
