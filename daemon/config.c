#include <ctype.h>
#include <fcntl.h>
#include <grp.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/parse.h"
#include "daemon/config.h"

#define CONFIG_MAX_BYTES MIB
#define ADMIN_GROUP_DEFAULT "profd-admin"

typedef struct Key {
    const char *section, *name;
    int (*parse)(const struct Key *key, const char *value, void *field);
    size_t offset;
    const char *expected; /* for a choice, its words in order */
} Key;

static int parse_choice(const Key *key, const char *value, void *field) {
    const char *word = key->expected;

    for (uint32_t i = 0; *word; i++, word += strspn(word, "|")) {
        size_t size = strcspn(word, "|");
        if (strlen(value) == size && strncmp(word, value, size) == 0) {
            *(uint32_t *)field = i;
            return 0;
        }
        word += size;
    }
    return -EINVAL;
}

static int parse_cpus(const Key *key, const char *value, void *field) {
    vec_deinit(field);
    return parse_cpu_list(value, field);
}

/* A group that does not exist has no members. */
static int parse_group(const Key *key, const char *value, void *field) {
    if (parse_u32(value, 0, GROUP_NONE - 1, field) < 0) {
        const struct group *group = getgrnam(value);
        *(uint32_t *)field = group ? group->gr_gid : GROUP_NONE;
        if (!group && *value && !streq(value, ADMIN_GROUP_DEFAULT))
            log_warning("There is no group %s, so only root is an admin.", value);
    }
    return 0;
}

static int parse_frequency(const Key *key, const char *value, void *field) {
    return parse_u64(value, 1, 100000, field);
}

static int parse_count(const Key *key, const char *value, void *field) {
    return parse_u64(value, 1, 1000000, field);
}

static int parse_lifetime(const Key *key, const char *value, void *field) {
    uint64_t *ns = field;

    return parse_span(value, ns) < 0 || *ns < NS_PER_SEC || *ns > 3650 * NS_PER_DAY ? -EINVAL : 0;
}

static int parse_memory(const Key *key, const char *value, void *field) {
    uint64_t *bytes = field;

    return parse_size(value, bytes) < 0 || *bytes < 64 * KIB || *bytes > 1024 * MIB ? -EINVAL : 0;
}

static const Key keys[] = {
    {"Daemon", "Sampler", parse_choice, offsetof(Config, sampler), "auto|bpf|perf"},
    {"Daemon", "ExcludeCPUs", parse_cpus, offsetof(Config, excluded_cpus), "a list of CPUs such as 2-5,8"},
    {"Access", "AdminGroup", parse_group, offsetof(Config, admin_gid), "a group"},
    {"Access", "KernelFrames", parse_choice, offsetof(Config, kernel_frames), "names|hidden"},
    {"Access", "MaxUserFrequency", parse_frequency, offsetof(Config, user_frequency), "1 to 100000"},
    {"Access", "MaxFrequencySum", parse_frequency, offsetof(Config, frequency_sum), "1 to 100000"},
    {"Access", "MaxUserSessions", parse_count, offsetof(Config, user_sessions), "1 to 1000000"},
    {"Access", "MaxSessions", parse_count, offsetof(Config, sessions), "1 to 1000000"},
    {"Access", "MaxUserConnections", parse_count, offsetof(Config, user_connections), "1 to 1000000"},
    {"Access", "MaxConnections", parse_count, offsetof(Config, connections), "1 to 1000000"},
    {"Access", "MaxSessionTime", parse_lifetime, offsetof(Config, session_lifetime_ns), "1s to 3650d"},
    {"Access", "MaxSessionMemory", parse_memory, offsetof(Config, session_memory_bytes), "64K to 1G"},
};

static void set_defaults(Config *config) {
    _cleanup_(buffer_deinit) Buffer isolated = {};

    *config = (Config){
        .user_frequency = 2000,
        .frequency_sum = 20000,
        .user_stack_bytes_per_sec = 320 * MIB,
        .user_connections = 64,
        .connections = 1024,
        .user_sessions = 16,
        .sessions = 256,
        .session_lifetime_ns = NS_PER_DAY,
        .session_memory_bytes = 32 * MIB,
        .user_waiting_bytes = 96 * MIB,
        .waiting_bytes = 256 * MIB,
        .user_open_files = 2048,
        .open_files = 8192,
        .worker_timeout_ns = 30 * NS_PER_SEC,
        .worker_memory_bytes = 2048 * MIB,
    };
    parse_group(NULL, ADMIN_GROUP_DEFAULT, &config->admin_gid);
    if (file_read(AT_FDCWD, "/sys/devices/system/cpu/isolated", MIB, &isolated) >= 0)
        (void)parse_cpu_list(buffer_text(&isolated), &config->excluded_cpus);
}

static char *trim(char *text) {
    char *end = text + strlen(text);

    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

typedef struct Parser {
    Config *config;
    const char *path;
    unsigned line;
    const char *section;
} Parser;

static int parse_assignment(const Parser *parser, const char *name, const char *value) {
    bool known_section = false;

    ARRAY_FOREACH(key, keys) {
        if (!streq(key->section, parser->section))
            continue;
        known_section = true;
        if (!streq(key->name, name))
            continue;
        if (key->parse(key, value, (char *)parser->config + key->offset) < 0)
            return log_error_errno(EINVAL, "%s:%u: %s=%s is invalid: expected %s.", parser->path,
                                   parser->line, name, value, key->expected);
        return 0;
    }

    if (known_section || !*parser->section)
        return log_error_errno(EINVAL, "%s:%u: [%s] has no key %s.", parser->path, parser->line,
                               parser->section, name);
    log_warning("%s:%u: ignoring %s in the unknown section [%s].", parser->path, parser->line, name,
                parser->section);
    return 0;
}

static int parse_line(Parser *parser, char *line) {
    if (!*line || *line == '#' || *line == ';')
        return 0;

    if (*line == '[' && endswith(line, "]")) {
        line[strlen(line) - 1] = '\0';
        parser->section = line + 1;
        return 0;
    }

    char *name = strsep(&line, "=");
    if (!line)
        return log_error_errno(EINVAL, "%s:%u: expected [Section] or Key=value.", parser->path, parser->line);
    return parse_assignment(parser, trim(name), trim(line));
}

int config_load(const char *path, Config *ret) {
    _cleanup_(buffer_deinit) Buffer text = {};
    _cleanup_(config_deinit) Config config;
    Parser parser = {&config, path, 1, ""};

    set_defaults(&config);
    int r = file_read(AT_FDCWD, path, CONFIG_MAX_BYTES, &text);
    if (r < 0 && !(r == -ENOENT && streq(path, CONFIG_PATH_DEFAULT)))
        return log_error_errno(r, "Cannot read %s: %m", path);

    buffer_put_char(&text, '\0');
    for (char *rest = text.bytes; rest; parser.line++)
        if ((r = parse_line(&parser, trim(strsep(&rest, "\n")))) < 0)
            return r;

    *ret = config;
    config = (Config){};
    return 0;
}

void config_deinit(Config *config) {
    vec_deinit(&config->excluded_cpus);
}
