#include <inttypes.h>

#include "base/clock.h"
#include "client/format/metrics.h"

typedef struct Metric {
    const char *name;
    const char *section, *key; /* in the Status; without a section, at its top */
    const char *help;
} Metric;

static const Metric metrics[] = {
    {"uptime_seconds", NULL, "uptime_us", "Time since the daemon started."},
    {"problems", NULL, "problems", "Problems that \"profctl status --check\" reports."},
    {"sessions", NULL, "sessions", "Sessions that the caller may see."},
    {"cpus", "rings", "cpus", "CPUs that are watched."},
    {"model_ring_bytes", "rings", "model_bytes", "Size of the rings for the model's records."},
    {"sample_ring_bytes", "rings", "sample_bytes", "Size of the rings for samples."},
    {"model_seeded", "model", "seeded", "Whether /proc has been read."},
    {"model_processes", "model", "processes", "Processes that the caller may see."},
    {"model_threads", "model", "threads", "Threads that the caller may see."},
    {"model_mappings", "model", "mappings", "Executable mappings of those processes."},
    {"cpu_seconds_total", "cost", "cpu_us", "CPU time of the daemon and its helpers."},
    {"memory_bytes", "cost", "memory_bytes", "Resident memory of the daemon and its helpers."},
    {"helpers", "cost", "helpers", "Helper processes."},
    {"recorder_frequency_hertz", "recorder", "frequency", "The recorder's samples per second and CPU."},
    {"recorder_retention_seconds", "recorder", "retention_us", "How long the recorder keeps its history."},
    {"recorder_size_bytes", "recorder", "size_bytes", "Size of the recorder's store."},
    {"recorder_max_bytes", "recorder", "max_bytes", "Limit on the size of the recorder's store."},
    {"recorder_oldest_timestamp_seconds", "recorder", "oldest_us", "When the history begins."},
    {"recorder_lost_slices_total", "recorder", "slices_lost", "Slices that could not be stored."},
};

static void put_header(Buffer *out, const char *name, const char *help) {
    buffer_printf(out, "# HELP profd_%s %s\n# TYPE profd_%s %s\n", name, help, name,
                  endswith(name, "_total") ? "counter" : "gauge");
}

static void put_label(Buffer *out, const char *name, const char *value) {
    buffer_printf(out, "%s=\"", name);
    for (; *value; value++)
        if (*value == '\\' || *value == '"')
            buffer_printf(out, "\\%c", *value);
        else if (*value == '\n')
            buffer_put_text(out, "\\n");
        else
            buffer_put_char(out, (char)((uint8_t)*value < ' ' ? '?' : *value));
    buffer_put_char(out, '"');
}

static void put_metric(Buffer *out, const Metric *metric, json_object *status) {
    json_object *value = json_get(metric->section ? json_get(status, metric->section) : status, metric->key);

    /* A daemon of another version may lack it, and then 0 would be a lie. */
    if (!value)
        return;
    uint64_t n =
        json_object_is_type(value, json_type_array) ? json_length(value) : json_object_get_uint64(value);

    put_header(out, metric->name, metric->help);
    if (endswith(metric->key, "_us"))
        buffer_printf(out, "profd_%s %" PRIu64 ".%06" PRIu64 "\n", metric->name, n / US_PER_SEC,
                      n % US_PER_SEC);
    else
        buffer_printf(out, "profd_%s %" PRIu64 "\n", metric->name, n);
}

static void put_losses(Buffer *out, json_object *losses) {
    if (!json_object_is_type(losses, json_type_object))
        return;
    put_header(out, "losses_total", "What was lost since the daemon started, by cause.");
    json_object_object_foreach(losses, cause, n) {
        buffer_put_text(out, "profd_losses_total{");
        put_label(out, "cause", cause);
        buffer_printf(out, "} %" PRIu64 "\n", json_object_get_uint64(n));
    }
}

static void put_recorder_state(Buffer *out, const char *current) {
    static const char *const states[] = {"recording", "paused", "off"};

    if (!*current)
        return;
    put_header(out, "recorder_state", "1 for the state that the recorder is in.");
    ARRAY_FOREACH(state, states)
        buffer_printf(out, "profd_recorder_state{state=\"%s\"} %d\n", *state, streq(*state, current));
}

void metrics_put(Buffer *out, json_object *status) {
    put_header(out, "info", "The daemon's version, and the sampler in use.");
    buffer_put_text(out, "profd_info{");
    put_label(out, "version", json_get_string(status, "version"));
    buffer_put_char(out, ',');
    put_label(out, "sampler", json_get_string(status, "sampler"));
    buffer_put_text(out, "} 1\n");

    ARRAY_FOREACH(metric, metrics)
        put_metric(out, metric, status);
    put_recorder_state(out, json_get_string(json_get(status, "recorder"), "state"));
    put_losses(out, json_get(status, "losses"));
}
