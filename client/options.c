#include <ctype.h>
#include <getopt.h>
#include <pwd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/parse.h"
#include "client/event-choice.h"
#include "client/suggest.h"
#include "client/verb.h"

#define LIST_SEPARATORS ", \t\n"
/* What getopt_long() returns for the table's first row: more than any letter. */
#define FIRST_ROW_CODE 256

#define log_usage(...) log_error_errno(EINVAL, __VA_ARGS__)

static int parse_ids(U32Vec *ids, const char *text, const char *what) {
    _cleanup_(freep) char *copy = strdup(text);
    char *state = NULL, *word = copy ? strtok_r(copy, LIST_SEPARATORS, &state) : NULL;
    uint32_t id;

    if (!copy)
        return log_oom();
    if (!word)
        return log_usage("The list of %ss is empty. Give one or more, such as 17,18.", what);

    for (; word; word = strtok_r(NULL, LIST_SEPARATORS, &state)) {
        if (parse_u32(word, 1, INT32_MAX, &id) < 0)
            return log_usage("\"%s\" is not a %s. Give positive numbers, such as 17,18.", word, what);
        if (!u32_vec_contains(ids, id) && VEC_PUSH(ids, id) < 0)
            return log_oom();
    }
    return 0;
}

static int parse_pids(Options *options, const char *value) {
    return parse_ids(&options->target.pids, value, "pid");
}

static int parse_tids(Options *options, const char *value) {
    return parse_ids(&options->target.tids, value, "thread ID");
}

/* Only commas separate names: a thread's may well have a space in it. */
static int parse_names(StringVec *names, const char *text, const char *what) {
    _cleanup_(freep) char *copy = strdup(text);

    if (!copy)
        return log_oom();
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        if (!*name)
            return log_usage("The list of %ss has an empty name. Give names with one comma between them.",
                             what);
        if (string_vec_push(names, name) < 0)
            return log_oom();
    }
    return 0;
}

static int parse_units(Options *options, const char *value) {
    return parse_names(&options->target.units, value, "unit");
}

static int parse_cgroups(Options *options, const char *value) {
    return parse_names(&options->target.cgroups, value, "cgroup");
}

static int parse_comms(Options *options, const char *value) {
    return parse_names(&options->target.comms, value, "process name");
}

static int parse_user(const char *name, uint32_t *ret) {
    if (parse_u32(name, 0, UINT32_MAX - 1, ret) >= 0)
        return 0;

    const struct passwd *account = getpwnam(name);
    if (!account)
        return log_usage("There is no user \"%s\". Give a user's name or number.", name);
    *ret = account->pw_uid;
    return 0;
}

static int parse_uids(Options *options, const char *value) {
    _cleanup_(string_vec_deinit) StringVec names = {};
    U32Vec *uids = &options->target.uids;
    uint32_t uid = 0;

    int r = parse_names(&names, value, "user");
    for (size_t i = 0; r >= 0 && i < names.n; i++) {
        r = parse_user(names.items[i], &uid);
        if (r >= 0 && !u32_vec_contains(uids, uid) && VEC_PUSH(uids, uid) < 0)
            return log_oom();
    }
    return r;
}

static int parse_cpus(Options *options, const char *value) {
    int r = parse_cpu_list(value, &options->target.cpus);

    if (r == -ENOMEM)
        return log_oom();
    if (r < 0 || options->target.cpus.n == 0)
        return log_usage("\"%s\" is not a list of CPUs. Give numbers and ranges, such as 0,2-5.", value);
    return 0;
}

static int parse_event(Options *options, const char *value) {
    return event_choose(&options->sampling.event, value);
}

static int parse_wall(Options *options, const char *value) {
    return parse_event(options, event_infos[EVENT_WALL_CLOCK].name);
}

static int parse_off_cpu(Options *options, const char *value) {
    return parse_event(options, event_infos[EVENT_OFF_CPU].name);
}

static int parse_frequency(Options *options, const char *value) {
    int r = parse_u32(value, 1, INT32_MAX, &options->sampling.frequency);

    if (r < 0)
        return log_usage("The frequency \"%s\" is %s. Give samples per second, from 1 to the limit in "
                         "\"profctl status\".",
                         value, r == -ERANGE ? "out of range" : "not a positive whole number");
    return 0;
}

static int parse_duration(Options *options, const char *value) {
    uint64_t ns;

    if (parse_span(value, &ns) < 0 || ns < NS_PER_US)
        return log_usage("\"%s\" is not a duration. Give a positive one, such as 30, 250ms or 1h30m.", value);
    options->sampling.duration_us = ns / NS_PER_US;
    return 0;
}

static int parse_iterations(Options *options, const char *value) {
    if (parse_u32(value, 1, INT32_MAX, &options->iterations) < 0)
        return log_usage("\"%s\" is not a number of iterations. Give a positive one, such as 3.", value);
    return 0;
}

static int refuse_branch_stacks(Options *options, const char *value) {
    return log_usage("Branch stacks are not supported. Leave out -j: whole call stacks are always recorded.");
}

static int parse_output(Options *options, const char *value) {
    return VEC_PUSH(&options->outputs, value) < 0 ? log_oom() : 0;
}

static int parse_debug_dir(Options *options, const char *value) {
    return string_vec_push(&options->debug_dirs, value) < 0 ? log_oom() : 0;
}

static int parse_label(Options *options, const char *value) {
    return string_vec_push(&options->push.labels, value) < 0 ? log_oom() : 0;
}

static int parse_format(Options *options, const char *value) {
    _cleanup_(buffer_deinit) Buffer names = {};

    options->format = format_by_name(value);
    if (options->format)
        return 0;

    Suggestion suggestion = {.word = value};
    for (const Format *format = formats; format->name; format++) {
        buffer_printf(&names, "%s%s", names.size ? ", " : "", format->name);
        suggestion_offer(&suggestion, format->name);
    }
    return log_usage("Unknown format \"%s\".%s Use one of: %s.", value,
                     suggestion_question(&suggestion, "").text, buffer_text(&names));
}

static int parse_group_by(Options *options, const char *value) {
    for (GroupBy group_by = 0; group_by < GROUP_BY_COUNT; group_by++)
        if (streq(value, group_by_names[group_by])) {
            options->group_by = group_by;
            return 0;
        }
    return log_usage("Cannot group by \"%s\". Use thread, process or unit.", value);
}

static int parse_by(Options *options, const char *value) {
    if (!streq(value, "unit") && !streq(value, "process") && !streq(value, "comm"))
        return log_usage("Cannot draw the history by \"%s\". Use unit, process or comm.", value);
    options->by = value;
    return 0;
}

static int parse_focus(Options *options, const char *value) {
    return filter_add_pattern(&options->filter.focus, value);
}

static int parse_ignore(Options *options, const char *value) {
    return filter_add_pattern(&options->filter.ignore, value);
}

static int parse_sort(Options *options, const char *value) {
    static const char *const names[SORT_BY_COUNT] = {
        [SORT_BY_SELF] = "self", [SORT_BY_TOTAL] = "total", [SORT_BY_NAME] = "name"};

    for (SortBy sort_by = SORT_BY_SELF; sort_by < SORT_BY_COUNT; sort_by++)
        if (streq(value, names[sort_by])) {
            options->report.sort_by = sort_by;
            return 0;
        }
    return log_usage("Cannot sort by \"%s\". Use self, total or name.", value);
}

static int parse_percent_limit(Options *options, const char *value) {
    char *end;
    double percent = strtod(value, &end);

    if (end == value || (*end && !streq(end, "%")) || !(percent >= 0 && percent <= 100))
        return log_usage("\"%s\" is not a percentage. Give one from 0 to 100, such as 0.5.", value);
    options->report.has_percent_limit = true;
    options->report.percent_limit = percent;
    return 0;
}

#define FIELD(member) .field = offsetof(Options, member)

const Option option_table[] = {
    {"pid", 'p', OPTIONS_TARGET, "PID...", "These processes, with their threads and descendants", parse_pids,
     .takes_numbers = true},
    {"no-children", 0, OPTIONS_TARGET, NULL, "Leave out the descendants", FIELD(target.no_children)},
    {"tid", 't', OPTIONS_TARGET, "TID...", "These threads", parse_tids, .takes_numbers = true},
    {"unit", 'u', OPTIONS_TARGET, "UNIT,...", "These systemd units, by name or pattern",
     .parse = parse_units},
    {"cgroup", 0, OPTIONS_TARGET, "PATH,...", "These cgroups and those below them", .parse = parse_cgroups},
    {"comm", 0, OPTIONS_TARGET, "NAME,...", "Processes or threads of these names or patterns",
     .parse = parse_comms},
    {"uid", 0, OPTIONS_TARGET, "USER,...", "The processes of these users, by name or number", parse_uids,
     .takes_numbers = true},
    {"all", 'a', OPTIONS_TARGET, NULL, "Everything that you may see", FIELD(target.all)},
    {"cpu", 'C', OPTIONS_TARGET, "CPU...", "Only on these CPUs, such as 0,2-5", parse_cpus,
     .takes_numbers = true},

    {"wall", 0, OPTIONS_SAMPLING, NULL, "Sample every thread, running or not", .parse = parse_wall},
    {"off-cpu", 0, OPTIONS_SAMPLING, NULL, "Sample only the threads that are not running",
     .parse = parse_off_cpu},
    {"event", 'e', OPTIONS_SAMPLING, "EVENT", "Sample this instead of CPU time; see \"profctl events\"",
     .parse = parse_event},
    {"frequency", 'F', OPTIONS_SAMPLING, "HZ", "Samples per second (default: 999; 99 for --all)",
     .parse = parse_frequency},
    {"duration", 'd', OPTIONS_SAMPLING, "SPAN", "End sampling after this long, such as 30s or 1h30m",
     .parse = parse_duration},
    {"user-only", 0, OPTIONS_SAMPLING, NULL, "Leave out kernel frames", FIELD(sampling.user_only)},
    {"timeline", 0, OPTIONS_SAMPLING, NULL, "Keep each sample's time, for speedscope and perf-script",
     FIELD(sampling.timeline)},
    {"name", 0, OPTIONS_SAMPLING, "NAME", "Name the session; the name serves as its ID",
     FIELD(sampling.name)},

    /* For the habits of perf's users. */
    {"all-user", 0, OPTIONS_SAMPLING, FIELD(sampling.user_only)},
    {"freq", 0, OPTIONS_SAMPLING, "HZ", .parse = parse_frequency},
    {"call-stacks", 'g', .group = OPTIONS_SAMPLING},
    {"call-graph", 0, OPTIONS_SAMPLING, .value = "MODE"},
    {"buildid-all", 0, .group = OPTIONS_SAMPLING},
    {"branch-filter", 'j', OPTIONS_SAMPLING, .parse = refuse_branch_stacks},

    {"since", 0, OPTIONS_PAST, "TIME", "Start here, such as -10m, 14:05 or \"2026-03-01 14:05\"",
     FIELD(since)},
    {"until", 0, OPTIONS_PAST, "TIME", "End here (default: now)", FIELD(until)},

    {"by", 0, OPTIONS_HISTORY, "WHAT", "unit, process or comm (default: unit, if there are several)",
     .parse = parse_by},
    {"json", 0, OPTIONS_HISTORY, NULL, "Print JSON", FIELD(json)},

    {"input", 'i', OPTIONS_INPUT, "FILE", "JSON, pprof or folded; - is stdin (default: your last)",
     FIELD(input)},

    {"debug-dir", 0, OPTIONS_BINARIES, "DIR", "Look here too, before $DEBUGINFOD_URLS; repeatable",
     .parse = parse_debug_dir},

    {"output", 'o', OPTIONS_OUTPUT, "FILE", "Write here, or - for stdout; repeatable", .parse = parse_output},
    {"format", 0, OPTIONS_OUTPUT, "FORMAT", "Default: by the file's ending; report for stdout",
     .parse = parse_format},
    {"group-by", 0, OPTIONS_OUTPUT, "WHAT", "thread, process or unit (default: the thread's name)",
     .parse = parse_group_by},
    {"lines", 0, OPTIONS_OUTPUT, NULL, "Report the hottest source lines too", FIELD(lines)},
    {"focus", 0, OPTIONS_OUTPUT, "REGEX", "Keep only the stacks that have a matching function",
     .parse = parse_focus},
    {"ignore", 0, OPTIONS_OUTPUT, "REGEX", "Drop the stacks that have a matching function",
     .parse = parse_ignore},
    {"callers", 0, OPTIONS_OUTPUT, NULL, "Report the tree from the hot functions to their callers",
     FIELD(report.callers)},
    {"sort", 0, OPTIONS_OUTPUT, "KEY", "Report one table of functions, by self, total or name",
     .parse = parse_sort},
    {"percent-limit", 0, OPTIONS_OUTPUT, "N", "Report the functions and calls that have at least N%",
     .parse = parse_percent_limit},

    {"fail-above", 0, OPTIONS_DIFF, "PERCENT",
     "Exit with 1 if a function grew by more, of all the time before", FIELD(fail_above)},

    {"json", 0, OPTIONS_LISTING, NULL, "Print JSON", FIELD(json)},

    {"user-only", 0, OPTIONS_SNAPSHOT, NULL, "Leave out kernel frames", FIELD(sampling.user_only)},
    {"json", 0, OPTIONS_SNAPSHOT, NULL, "Print JSON", FIELD(json)},

    {"format", 0, OPTIONS_STATUS, "FORMAT", "text, json or prometheus", FIELD(status_format)},
    {"check", 0, OPTIONS_STATUS, NULL, "Print only the problems, and exit with 1 if there are any",
     FIELD(check)},

    {"batch", 'b', OPTIONS_LIVE, NULL, "Print plain snapshots, as without a terminal", FIELD(batch)},
    {"iterations", 'n', OPTIONS_LIVE, "N", "End after this many refreshes", .parse = parse_iterations},

    {"url", 0, OPTIONS_PUSH, "URL", "The back end's address", FIELD(push.url)},
    {"backend", 0, OPTIONS_PUSH, "NAME", "pyroscope or parca (default: pyroscope)", FIELD(push.backend)},
    {"interval", 0, OPTIONS_PUSH, "SPAN", "How often to send (default: 10s)", FIELD(push.interval)},
    {"label", 0, OPTIONS_PUSH, "NAME=VALUE", "Add a label to every series; repeatable", .parse = parse_label},
    {"tenant", 0, OPTIONS_PUSH, "TENANT", "Send this as X-Scope-OrgID", FIELD(push.tenant)},
    {"credentials", 0, OPTIONS_PUSH, "FILE", "Holds a bearer token, or USER:PASSWORD",
     FIELD(push.credentials)},
    {"ca-file", 0, OPTIONS_PUSH, "FILE", "Trust these certificates instead of the system's",
     FIELD(push.ca_file)},
    {"max-age", 0, OPTIONS_PUSH, "SPAN", "Skip older slices (default: 1h for Pyroscope)",
     FIELD(push.max_age)},
    {"once", 0, OPTIONS_PUSH, NULL, "Send what is due, and exit", FIELD(push.once)},

    {"socket", 0, OPTIONS_GENERAL, "PATH", "The daemon's socket (default: $PROFD_SOCKET, if set)",
     FIELD(socket)},
    {"help", 'h', OPTIONS_GENERAL, NULL, "Show this help", FIELD(help)},
    {"version", 0, OPTIONS_GENERAL, NULL, "Show the version", FIELD(version)},
    {},
};

/* The table, as getopt_long() wants it. */
typedef struct Getopt {
    char letters[2 * ELEMENTSOF(option_table) + 2];
    struct option names[ELEMENTSOF(option_table)];
} Getopt;

/* The first row of that name in one of the groups, or else the row itself. */
static const Option *option_namesake(const Option *option, unsigned groups) {
    for (const Option *other = option_table; other->name; other++)
        if (other->group & groups && streq(other->name, option->name))
            return other;
    return option;
}

static Getopt getopt_tables(void) {
    /* Operands come back in order, with code 1, and a missing value has a code of its own. */
    Getopt tables = {.letters = "-:"};
    char *letter = strchr(tables.letters, '\0');

    for (int i = 0; option_table[i].name; i++) {
        const Option *option = &option_table[i];

        tables.names[i] =
            (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                            FIRST_ROW_CODE + (int)(option_namesake(option, ~0U) - option_table)};
        if (option->letter)
            *letter++ = option->letter;
        if (option->letter && option->value)
            *letter++ = ':';
    }
    return tables;
}

static const Option *option_by_code(int code) {
    for (int i = 0; code && option_table[i].name; i++)
        if (code == option_table[i].letter || code == FIRST_ROW_CODE + i)
            return &option_table[i];
    return NULL;
}

static Phrase suggest_option(const Verb *verb, const char *argument) {
    const char *name = argument + strspn(argument, "-");
    _cleanup_(freep) char *word = strndup(name, strcspn(name, "="));
    Suggestion suggestion = {.word = word ? word : ""};

    for (const Option *option = option_table; option->name; option++)
        if (option->help && option->group & (OPTIONS_GENERAL | (verb ? verb->groups : 0)))
            suggestion_offer(&suggestion, option->name);
    return suggestion_question(&suggestion, "--");
}

static int refuse_verb(const char *word) {
    Suggestion suggestion = {.word = word};

    for (const Verb *const *verb = verbs; *verb; verb++)
        suggestion_offer(&suggestion, (*verb)->name);
    return log_usage("Unknown verb \"%s\".%s See \"profctl --help\".", word,
                     suggestion_question(&suggestion, "").text);
}

static int refuse_option(const Options *options, int code, const char *argument) {
    const Option *option = option_by_code(optopt);
    const char *verb = options->verb ? options->verb->name : "", *space = options->verb ? " " : "";
    char letter[] = {'-', (char)optopt, '\0'};

    if (option)
        return log_usage("--%s %s value. See \"profctl %s%s--help\".", option->name,
                         code == ':' ? "needs a" : "takes no", verb, space);
    return log_usage("Unknown option %s.%s See \"profctl %s%s--help\".", optopt ? letter : argument,
                     suggest_option(options->verb, optopt ? "" : argument).text, verb, space);
}

static int take_option(Options *options, const Option *option, const char *value) {
    if (options->verb)
        option = option_namesake(option, options->verb->groups);
    if (option->group != OPTIONS_GENERAL && !options->verb)
        return log_usage("--%s belongs after a verb. See \"profctl --help\".", option->name);
    if (option->group != OPTIONS_GENERAL && !(option->group & options->verb->groups))
        return log_usage("\"%s\" does not take --%s. See \"profctl %s --help\".", options->verb->name,
                         option->name, options->verb->name);

    if (option->parse)
        return option->parse(options, value);
    if (option->field && option->value && !*value)
        return log_usage("The value of --%s is empty. Give one, or leave the option out.", option->name);

    void *field = (char *)options + option->field;
    if (option->field && option->value)
        *(const char **)field = value;
    else if (option->field)
        *(bool *)field = true;
    return 0;
}

static bool takes_file(const Verb *verb) {
    return verb->operand == OPERAND_FILE || verb->operand == OPERAND_FILE_AND_DIRECTORY ||
           verb->operand == OPERAND_TWO_FILES;
}

/* Takes the first of the remaining arguments, or all of them if they are a command. */
static int take_operand(Options *options, char **arguments) {
    const Verb *verb = options->verb;

    if (!verb && streq(*arguments, "help"))
        options->help = true;
    else if (!verb) {
        options->verb = verb_by_name(*arguments);
        if (!options->verb)
            return refuse_verb(*arguments);
    } else if (verb->operand == OPERAND_COMMAND)
        options->command = arguments;
    else if (verb->operand == OPERAND_PIDS && isdigit((uint8_t) * *arguments))
        return parse_pids(options, *arguments);
    else if (verb->operand == OPERAND_ID && !options->id)
        options->id = *arguments;
    else if (takes_file(verb) && !options->input)
        options->input = *arguments;
    else if (verb->operand == OPERAND_TWO_FILES && !options->second_input)
        options->second_input = *arguments;
    else if (verb->operand == OPERAND_FILE_AND_DIRECTORY && !options->directory && **arguments)
        options->directory = *arguments;
    else
        return log_usage("Unexpected argument \"%s\". See \"profctl %s --help\".", *arguments, verb->name);
    return 0;
}

/* "-20m..-10m" is an operand, since no option is a digit. */
static bool is_relative_span(const Options *options, const char *argument) {
    return options->verb && options->verb->operand == OPERAND_TWO_FILES && argument[0] == '-' &&
           isdigit((uint8_t)argument[1]);
}

/* Where operands may follow a list, "14:05..14:10" and "1.json" are those. */
static bool continues_list(const Options *options, const char *argument) {
    return isdigit((uint8_t)*argument) &&
           (!takes_file(options->verb) || !argument[strspn(argument, "0123456789-" LIST_SEPARATORS)]);
}

/* Like getopt_long(), which gives code 1 for an operand. */
static int next_argument(const Options *options, int argc, char **argv, const Getopt *tables) {
    if (optind >= argc || !is_relative_span(options, argv[optind]))
        return getopt_long(argc, argv, tables->letters, tables->names, NULL);
    optind++;
    return 1;
}

static int take_arguments(Options *options, int argc, char **argv) {
    Getopt tables = getopt_tables();
    int r = 0, code;

    optind = 0;
    while (r >= 0 && !options->command && (code = next_argument(options, argc, argv, &tables)) >= 0) {
        const Option *option = option_by_code(code);

        if (code == 1)
            r = take_operand(options, argv + optind - 1);
        else if (!option)
            r = refuse_option(options, code, argv[optind - 1]);
        else
            r = take_option(options, option, optarg);

        while (r >= 0 && option && option->takes_numbers && optind < argc &&
               continues_list(options, argv[optind]))
            r = take_option(options, option, argv[optind++]);
    }
    for (; r >= 0 && !options->command && optind < argc; optind++)
        r = take_operand(options, argv + optind);
    return r;
}

int options_parse(Options *options, int argc, char **argv) {
    const char *socket = getenv("PROFD_SOCKET");

    options->socket = socket && *socket ? socket : NULL;

    int r = take_arguments(options, argc, argv);
    if (r < 0 || options->help || options->version)
        return r;

    const Verb *verb = options->verb;
    if (!verb)
        return log_usage("No verb was given. Try \"profctl record -- CMD\", or see \"profctl --help\".");
    if ((takes_file(verb) && !options->input) ||
        (verb->operand == OPERAND_TWO_FILES && !options->second_input) ||
        (verb->operand == OPERAND_FILE_AND_DIRECTORY && !options->directory))
        return log_usage("An argument is missing. Use \"profctl %s %s\".", verb->name, verb->usages[0]);
    if (verb->needs_target && !target_is_given(&options->target) && !options->command)
        return log_usage("Nothing to profile. Give a target such as --pid, --unit, --comm or --all%s.",
                         verb->operand == OPERAND_COMMAND ? ", or a command after --" : "");
    return 0;
}

void options_deinit(Options *options) {
    vec_deinit(&options->target.pids);
    vec_deinit(&options->target.tids);
    vec_deinit(&options->target.cpus);
    vec_deinit(&options->target.uids);
    string_vec_deinit(&options->target.units);
    string_vec_deinit(&options->target.cgroups);
    string_vec_deinit(&options->target.comms);
    string_vec_deinit(&options->debug_dirs);
    string_vec_deinit(&options->push.labels);
    vec_deinit(&options->outputs);
    filter_deinit(&options->filter);
}
