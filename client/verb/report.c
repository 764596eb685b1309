/* profctl report: shows or converts a saved profile. It needs no daemon. */
#include "base/log.h"
#include "client/binary/naming.h"
#include "client/delivery.h"
#include "client/input.h"
#include "client/last.h"
#include "client/verb.h"

static int load_last(Profile **ret) {
    _cleanup_(buffer_deinit) Buffer path = {};

    int r = last_profile_path(&path);
    if (r == -ENOMEM)
        return log_oom();
    if (r < 0 || (access(buffer_text(&path), F_OK) < 0 && errno == ENOENT))
        return log_error_errno(ENOENT,
                               "You have no last profile. Run \"profctl record\", or name a file with -i.");
    return input_load(buffer_text(&path), ret);
}

static int run(const Options *options) {
    _cleanup_(delivery_deinit) Delivery delivery = {};
    _cleanup_(profile_freep) Profile *profile = NULL;
    _cleanup_(finder_deinit) Finder finder = {};

    int r = delivery_init(&delivery, options, REMEDY_OTHER_OUTPUT);
    if (r >= 0)
        r = finder_init(&finder, &options->debug_dirs);
    if (r >= 0)
        r = options->input ? input_load(options->input, &profile) : load_last(&profile);
    if (r >= 0 && (options->debug_dirs.n || debuginfod_is_configured()))
        r = naming_complete(profile, &finder);
    return r < 0 ? r : delivery_write(&delivery, profile, REMEDY_OTHER_OUTPUT);
}

const Verb verb_report = {
    .name = "report",
    .summary = "Show or convert a saved profile",
    .usages = {"[-i FILE] [--debug-dir DIR] [OUTPUT]"},
    .examples = {{"See your last profile again, thread by thread", "profctl report --group-by thread"},
                 {"Convert a saved one", "profctl report -i night.json -o night.pb.gz"},
                 {"See who calls the allocator, in a Go program's own profile",
                  "profctl report -i cpu.pprof --focus malloc --callers"},
                 {"Add the names and lines that its host lacked",
                  "profctl report -i night.json --debug-dir debug --lines"}},
    .groups = OPTIONS_INPUT | OPTIONS_BINARIES | OPTIONS_OUTPUT,
    .run = run,
};
