/* profd: options, signals, and the event loop. */
#include <getopt.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "daemon/server/server.h"
#include "proto/varlink.h"

#define STATE_DIR_DEFAULT "/var/lib/profd"
#define CALLBACKS_PER_POLL_MAX 32

typedef struct Options {
    const char *socket_path, *config_path, *state_dir;
    bool check_config;
} Options;

DEFINE_CLEANUP(struct event_base *, event_base_free);
DEFINE_CLEANUP(struct event_config *, event_config_free);
DEFINE_CLEANUP(struct event *, event_free);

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
            options->socket_path = optarg;
            break;
        case 'c':
            options->config_path = optarg;
            break;
        case 'd':
            options->state_dir = optarg;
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

static void raise_limit(int resource) {
    struct rlimit limit;

    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static struct event_base *loop_new(void) {
    _cleanup_(event_config_freep) struct event_config *config = event_config_new();

    /* The coarse clock that libevent would use otherwise is as slow as the perf sampler's whole tick. */
    if (!config || event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_PRECISE_TIMER) < 0)
        return NULL;
    /* Otherwise callbacks that activate one another, as a client's queued calls do, would starve the rings.
     */
    if (event_config_set_max_dispatch_interval(config, NULL, CALLBACKS_PER_POLL_MAX, 0) < 0)
        return NULL;
    return event_base_new_with_config(config);
}

static void on_terminate(int signal, short what, void *userdata) {
    server_shut_down(userdata);
}

static int serve(const Options *options, const Config *config) {
    _cleanup_(event_base_freep) struct event_base *loop = loop_new();
    _cleanup_(profiler_freep) Profiler *profiler = NULL;
    _cleanup_(server_freep) Server *server = NULL;

    if (!loop)
        return log_oom();
    int r = profiler_new(loop, config, &profiler);
    if (r < 0)
        return r;
    r = directory_make(options->state_dir, 0700);
    if (r < 0)
        return log_error_errno(r, "Cannot create %s: %m. Choose another --state-dir.", options->state_dir);

    /* Clients may connect, and signal, as soon as the socket is there. */
    sigset_t terminating;
    sigemptyset(&terminating);
    sigaddset(&terminating, SIGTERM);
    sigaddset(&terminating, SIGINT);
    sigprocmask(SIG_BLOCK, &terminating, NULL);
    r = server_new(profiler, options->socket_path, &server);
    if (r < 0)
        return r;

    _cleanup_(event_freep) struct event *term = evsignal_new(loop, SIGTERM, on_terminate, server);
    _cleanup_(event_freep) struct event *interrupt = evsignal_new(loop, SIGINT, on_terminate, server);
    if (!term || !interrupt || event_add(term, NULL) < 0 || event_add(interrupt, NULL) < 0)
        return log_oom();
    sigprocmask(SIG_UNBLOCK, &terminating, NULL);

    log_info("Listening on %s, with the %s sampler: %s.", options->socket_path,
             collector_sampler_name(profiler->collector), profiler->collector->sampler_reason);
    return event_base_dispatch(loop) < 0 ? log_error_errno(errno, "The event loop failed: %m") : 0;
}

int main(int argc, char **argv) {
    Options options = {PROFD_SOCKET_DEFAULT, CONFIG_PATH_DEFAULT, STATE_DIR_DEFAULT, false};
    _cleanup_(config_deinit) Config config = {};

    int r = parse_options(argc, argv, &options);
    if (r > 0 && (r = config_load(options.config_path, &config)) >= 0 && !options.check_config) {
        umask(0022);
        signal(SIGPIPE, SIG_IGN);
        raise_limit(RLIMIT_NOFILE);
        raise_limit(RLIMIT_MEMLOCK);
        r = serve(&options, &config);
    }
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
