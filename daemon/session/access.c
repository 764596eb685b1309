#include "daemon/session/access.h"

int viewer_new(Viewer **ret) {
    Viewer *viewer = malloc(sizeof(*viewer));

    if (!viewer)
        return -ENOMEM;
    *viewer = (Viewer){.n_refs = 1, .namespaces_parcel = -1};
    *ret = viewer;
    return 0;
}

Viewer *viewer_ref(Viewer *viewer) {
    viewer->n_refs++;
    return viewer;
}

void viewer_unref(Viewer *viewer) {
    if (!viewer || --viewer->n_refs)
        return;
    vec_deinit(&viewer->groups);
    closep(&viewer->namespaces_parcel);
    free(viewer);
}

static bool is_on_host(const Viewer *viewer) {
    return !viewer->pid_ns && !viewer->user_ns;
}

static bool is_in_group(const Viewer *viewer, uint32_t gid) {
    return gid != ID_NONE && (viewer->gid == gid || u32_vec_contains(&viewer->groups, gid));
}

bool viewer_is_admin(const Viewer *viewer, const Config *config) {
    return is_on_host(viewer) && (viewer->uid == 0 || is_in_group(viewer, config->admin_gid));
}

static const NestedPid *nested_pid(const Viewer *viewer, const Identity *task) {
    ARRAY_FOREACH(nested, task->nested)
        if (viewer->pid_ns && nested->pid_ns == viewer->pid_ns)
            return nested;
    return NULL;
}

static bool is_within_reach(const Viewer *viewer, const Identity *task) {
    return (!viewer->pid_ns || nested_pid(viewer, task)) &&
           (!viewer->user_ns || viewer->user_ns == task->user_ns);
}

static bool owns_container(const Viewer *viewer, const Identity *task) {
    return task->user_ns && task->container_owner == viewer->uid;
}

/* Whether the kernel would let a user with the task's own ids read its memory. */
static Access access_for_its_user(const Identity *task) {
    if (!(task->flags & IDENTITY_UNIFORM))
        return ACCESS_OTHER_IDS;
    if (!(task->flags & IDENTITY_DUMPABLE))
        return ACCESS_NOT_DUMPABLE;
    return task->flags & IDENTITY_CAPABLE ? ACCESS_CAPABLE : ACCESS_GRANTED;
}

Access viewer_access(const Viewer *viewer, const Config *config, const Identity *task) {
    if (viewer_is_admin(viewer, config))
        return ACCESS_GRANTED;
    if (!(task->flags & IDENTITY_KNOWN))
        return ACCESS_UNKNOWN_TASK;
    if (!is_within_reach(viewer, task))
        return ACCESS_OTHER_CONTAINER;

    /* The second is root in a container that shares the host's users. */
    if (owns_container(viewer, task) || (viewer->uid == 0 && !viewer->user_ns))
        return ACCESS_GRANTED;

    if (task->uid != viewer->uid)
        return ACCESS_OTHER_USER;
    return task->gid == viewer->gid ? access_for_its_user(task) : ACCESS_OTHER_IDS;
}

static bool holds(const Viewer *viewer, const Grant *rule) {
    return is_on_host(viewer) && (rule->for_group ? is_in_group(viewer, rule->holder)
                                                  : rule->holder != ID_NONE && viewer->uid == rule->holder);
}

bool viewer_has_rules(const Viewer *viewer, const Config *config) {
    VEC_FOREACH(rule, &config->rules)
        if (!rule->history && holds(viewer, rule))
            return true;
    return false;
}

bool viewer_reads_history(const Viewer *viewer, const Config *config) {
    VEC_FOREACH(rule, &config->rules)
        if (rule->history && holds(viewer, rule))
            return true;
    return viewer_is_admin(viewer, config);
}

/* A unit is granted whole, since services often hold capabilities or have changed their ids. A user is
 * granted only as far as that user could see. */
Access viewer_access_by_rules(const Viewer *viewer, const Config *config, const Identity *task,
                              const Cgroup *cgroup) {
    Access access = viewer_access(viewer, config, task);

    if (access == ACCESS_UNKNOWN_TASK)
        return access;
    VEC_FOREACH(rule, &config->rules) {
        if (access == ACCESS_GRANTED || !holds(viewer, rule))
            continue;
        if (rule->unit && cgroup_has_unit(cgroup, rule->unit, false))
            access = ACCESS_GRANTED;
        else if (!rule->unit && rule->uid != ID_NONE && rule->uid == task->uid)
            access = access_for_its_user(task);
    }
    return access;
}

bool viewer_owns(const Viewer *viewer, const Identity *task) {
    return (task->flags & IDENTITY_KNOWN) && is_within_reach(viewer, task) &&
           (task->uid == viewer->uid || owns_container(viewer, task));
}

bool viewer_controls(const Viewer *viewer, const Config *config, const Viewer *other) {
    if (viewer_is_admin(viewer, config))
        return true;
    return viewer->uid == other->uid && viewer->gid == other->gid && !viewer_is_admin(other, config) &&
           (is_on_host(viewer) || (viewer->pid_ns == other->pid_ns && viewer->user_ns == other->user_ns));
}

void viewer_translate(const Viewer *viewer, const Identity *task, uint32_t *pid, uint32_t *tid) {
    const NestedPid *nested = nested_pid(viewer, task);

    if (nested) {
        *pid = nested->pid;
        *tid = nested->tid;
    }
}

const char *access_explain(Access access) {
    static const char *const texts[] = {
        [ACCESS_GRANTED] = "",
        [ACCESS_UNKNOWN_TASK] = "its owner cannot be told. Try again.",
        [ACCESS_OTHER_CONTAINER] = "it is outside your container. Run profctl on the host.",
        [ACCESS_OTHER_USER] =
            "it belongs to another user, and no Allow= rule grants it. Ask for one, or use root.",
        [ACCESS_OTHER_IDS] =
            "its user and group ids are not all yours, as in a setuid program. Profile it as root.",
        [ACCESS_NOT_DUMPABLE] =
            "it is not dumpable, so its memory is closed to its own user. Profile it as root.",
        [ACCESS_CAPABLE] = "it holds capabilities. Profile it as root.",
    };

    return texts[access];
}
