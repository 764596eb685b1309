/* profd: the command line. */
#include <getopt.h>

#include "base/log.h"
#include "daemon/service/service.h"
#include "proto/varlink.h"

#define STATE_DIR_DEFAULT "/var/lib/profd"

typedef struct Options {
    ServicePaths paths;
    bool check_config;
} Options;

static const char usage[] = "Usage: profd [OPTION...]\n"
                            "Samples call stacks for unprivileged clients. It stays in the foreground.\n\n"
                            "  --socket PATH     where to listen (" PROFD_SOCKET_DEFAULT ")\n"
                            "  --config FILE     the settings (" CONFIG_PATH_DEFAULT ")\n"
                            "  --state-dir DIR   where to keep state (" STATE_DIR_DEFAULT ")\n"
                            "  --check-config    check the settings, and exit\n"
                            "  -h, --help        show this help\n"
                            "  --version         show the version\n";

/* Returns 1 if there is something to do. */
static int parse_options(int argc, char **argv, Options *options) {
    static const struct option table[] = {
        {"socket", required_argument, NULL, 's'},
        {"config", required_argument, NULL, 'c'},
        {"state-dir", required_argument, NULL, 'd'},
        {"check-config", no_argument, NULL, 'k'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {},
    };

    for (int option; (option = getopt_long(argc, argv, "h", table, NULL)) >= 0;)
        switch (option) {
        case 's':
            options->paths.socket = optarg;
            break;
        case 'c':
            options->paths.config = optarg;
            break;
        case 'd':
            options->paths.state_dir = optarg;
            break;
        case 'k':
            options->check_config = true;
            break;
        case 'h':
        case 'v':
            fputs(option == 'h' ? usage : "profd " PROFD_VERSION "\n", stdout);
            return 0;
        default:
            return -EINVAL;
        }

    if (optind < argc)
        return log_error_errno(EINVAL, "Unexpected argument '%s'. See 'profd --help'.", argv[optind]);
    return 1;
}

int main(int argc, char **argv) {
    Options options = {.paths = {PROFD_SOCKET_DEFAULT, CONFIG_PATH_DEFAULT, STATE_DIR_DEFAULT}};
    _cleanup_(config_deinit) Config config = {};

    int r = parse_options(argc, argv, &options);
    if (r <= 0)
        return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;

    r = config_load(options.paths.config, &config);
    if (r >= 0 && !options.check_config)
        r = service_run(&options.paths, &config);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
