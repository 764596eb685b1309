/* profctl report: shows or converts a saved profile. It needs no daemon. */
#include <fcntl.h>

#include "base/file.h"
#include "base/log.h"
#include "client/delivery.h"
#include "client/last.h"
#include "client/verb.h"
#include "proto/profile-json.h"

#define INPUT_MAX_BYTES (1024 * MIB)

static int load(const char *path, Profile **ret) {
    _cleanup_(buffer_deinit) Buffer text = {};
    bool is_stdin = streq(path, "-");
    const char *name = is_stdin ? "stdin" : path;
    ProfileError error;

    int r = is_stdin ? fd_read_all(STDIN_FILENO, INPUT_MAX_BYTES, &text)
                     : file_read(AT_FDCWD, path, INPUT_MAX_BYTES, &text);
    if (r < 0)
        return log_error_errno(r, "Cannot read %s: %m. Name a saved profile with -i.", name);

    r = profile_from_json(text.bytes, text.size, ret, &error);
    if (r == -ENOMEM)
        return log_oom();
    if (r < 0)
        return log_error_errno(r, "Cannot read %s: %s. Give a profile that was saved as JSON.", name,
                               error.text);
    return 0;
}

static int load_last(Profile **ret) {
    _cleanup_(buffer_deinit) Buffer path = {};

    int r = last_profile_path(&path);
    if (r == -ENOMEM)
        return log_oom();
    if (r < 0 || (access(buffer_text(&path), F_OK) < 0 && errno == ENOENT))
        return log_error_errno(ENOENT,
                               "You have no last profile. Run \"profctl record\", or name a file with -i.");
    return load(buffer_text(&path), ret);
}

static int run(const Options *options) {
    _cleanup_(delivery_deinit) Delivery delivery = {};
    _cleanup_(profile_freep) Profile *profile = NULL;

    int r = delivery_init(&delivery, options, REMEDY_OTHER_OUTPUT);
    if (r >= 0)
        r = options->input ? load(options->input, &profile) : load_last(&profile);
    return r < 0 ? r : delivery_write(&delivery, profile, REMEDY_OTHER_OUTPUT);
}

const Verb verb_report = {
    .name = "report",
    .summary = "Show or convert a saved profile",
    .usages = {"[-i FILE] [OUTPUT]"},
    .examples = {{"See your last profile again, thread by thread", "profctl report --group-by thread"},
                 {"Convert a saved one", "profctl report -i night.json -o night.folded"}},
    .groups = OPTIONS_INPUT | OPTIONS_OUTPUT,
    .run = run,
};
