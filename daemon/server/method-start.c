/* Start: turns the parameters into a Launch. */
#include "base/clock.h"
#include "base/text.h"
#include "daemon/server/methods.h"
#include "daemon/session/launch.h"
#include "proto/varlink.h"

/* Each is matched against every sample. */
#define TARGET_NAMES_MAX 32
#define TARGET_NAME_MAX_BYTES 512
/* Keeps the end of any session within 64 bits. */
#define DURATION_MAX_US (3650 * NS_PER_DAY / NS_PER_US)

typedef struct Start {
    Task task;
    Call *call;
    Launch launch;
} Start;

static void start_free(Task *task) {
    Start *start = CONTAINER_OF(task, Start, task);

    launch_deinit(&start->launch);
    free(start);
}

static void on_launched(Launch *launch, int status) {
    Call *call = CONTAINER_OF(launch, Start, launch)->call;

    if (status == -ECANCELED)
        call_refuse(call, &launch->refusal);
    else if (status < 0)
        call_fail_errno(call, status);
    else {
        json_object *reply = json_object_new_object(), *warnings = json_object_new_array();
        VEC_FOREACH(warning, &launch->warnings)
            json_append(&warnings, json_new_string(*warning));
        json_set(&reply, "session", session_to_json(launch->session));
        json_set(&reply, "warnings", warnings);
        call_reply(call, reply);
    }
}

static int read_ids(json_object *target, const char *key, U32Vec *ids, Refusal *refusal) {
    json_object *array = json_get(target, key);

    if (json_length(array) > LAUNCH_IDS_MAX)
        return refuse(refusal, "OutOfRange", "A target can name %d %s at most. Name their parent instead.",
                      LAUNCH_IDS_MAX, key);

    for (size_t i = 0; i < json_length(array); i++) {
        uint64_t id = json_object_get_uint64(json_object_array_get_idx(array, i));
        if (id >= UINT32_MAX)
            return refuse(refusal, "OutOfRange", "One of the %s is too large to exist.", key);
        if (!u32_vec_contains(ids, (uint32_t)id) && VEC_PUSH(ids, (uint32_t)id) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int read_names(json_object *target, const char *key, int (*add)(Target *, const char *),
                      Launch *launch) {
    json_object *array = json_get(target, key);
    int r = 0;

    if (json_length(array) > TARGET_NAMES_MAX)
        return refuse(&launch->refusal, "OutOfRange", "A target can name %d %s at most. Use a pattern.",
                      TARGET_NAMES_MAX, key);

    for (size_t i = 0; r >= 0 && i < json_length(array); i++) {
        const char *name = json_as_string(json_object_array_get_idx(array, i));
        if (!*name || strlen(name) > TARGET_NAME_MAX_BYTES)
            return refuse(&launch->refusal, "OutOfRange", "Each of the %s must have 1 to %d bytes.", key,
                          TARGET_NAME_MAX_BYTES);
        r = add(&launch->session->target, name);
    }
    return r;
}

static bool names_tasks(const Launch *launch) {
    return launch->pids.n || launch->tids.n || target_selects_by_name(&launch->session->target);
}

static int read_target(json_object *target, Launch *launch) {
    Target *to = &launch->session->target;
    int r = read_ids(target, "pids", &launch->pids, &launch->refusal);

    if (r >= 0)
        r = read_ids(target, "tids", &launch->tids, &launch->refusal);
    if (r >= 0)
        r = read_ids(target, "cpus", &to->cpus, &launch->refusal);
    if (r >= 0)
        r = read_ids(target, "uids", &to->uids, &launch->refusal);
    if (r >= 0)
        r = read_names(target, "units", target_add_unit, launch);
    if (r >= 0)
        r = read_names(target, "cgroups", target_add_cgroup, launch);
    if (r >= 0)
        r = read_names(target, "comms", target_add_comm, launch);
    if (r >= 0 && !names_tasks(launch) && !to->cpus.n && !json_get_bool(target, "all"))
        return refuse(&launch->refusal, "OutOfRange", "The target is empty. Name some pids, or ask for all.");
    to->children = !json_get(target, "children") || json_get_bool(target, "children");
    return r;
}

/* A name must not pass for an ID, or for an option. */
static int read_name(const char *name, Launch *launch) {
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:@+");

    if (name[size] || size > SESSION_NAME_MAX || *name == '-' || (size && strspn(name, "0123456789") == size))
        return refuse(
            &launch->refusal, "OutOfRange",
            "A session's name has up to %d letters, digits and ._-:@+ and is not a number. Choose another.",
            SESSION_NAME_MAX);
    text_copy(launch->session->name, sizeof(launch->session->name), name);
    return 0;
}

static int read_parameters(const Call *call, Launch *launch) {
    json_object *parameters = call->parameters;
    Session *session = launch->session;
    uint64_t duration_us = json_get_u64(parameters, "duration_us");

    int r = read_target(json_get(parameters, "target"), launch);
    if (r >= 0)
        r = read_name(json_get_string(parameters, "name"), launch);
    if (r < 0)
        return r;
    if (duration_us > DURATION_MAX_US)
        return refuse(&launch->refusal, "OutOfRange", "The duration is too long. Choose a shorter one.");

    session->frequency = names_tasks(launch) ? FREQUENCY_DEFAULT : FREQUENCY_DEFAULT_ALL;
    if (json_get(parameters, "frequency"))
        session->frequency = (uint32_t)MIN(json_get_u64(parameters, "frequency"), UINT32_MAX);
    session->user_only = json_get_bool(parameters, "user_only");
    session->timeline = json_get_bool(parameters, "timeline");
    session->attached_to = json_get_bool(parameters, "attach") ? call->connection : NULL;
    launch->duration_ns = duration_us * NS_PER_US;
    launch->from_exec = json_get_bool(parameters, "from_exec");
    return 0;
}

void method_start(Call *call) {
    if (!json_get(call->parameters, "target")) {
        call_fail(call, "InvalidParameter", "parameter", "target");
        return;
    }

    Start *start = malloc(sizeof(*start));
    if (!start) {
        call_fail_errno(call, -ENOMEM);
        return;
    }
    *start = (Start){
        {.free = start_free},
        call,
        {.sessions = &call->profiler->sessions, .cgroups = &call->profiler->cgroups, .done = on_launched}};
    call->task = &start->task;

    int r = session_new(call->viewer, &start->launch.session);
    if (r >= 0)
        r = read_parameters(call, &start->launch);
    if (r < 0)
        on_launched(&start->launch, r);
    else
        launch_start(&start->launch);
}
