/* Who may see what. This is asked for every sample, with the task's identity at that instant. */
#pragma once

#include "daemon/bpf/identity.h"
#include "daemon/config/config.h"
#include "daemon/model/cgroups.h"

/* A caller, as the socket and /proc described it when it connected. */
typedef struct Viewer {
    size_t n_refs;
    uint32_t pid, uid, gid;
    U32Vec groups;
    uint32_t pid_ns, user_ns; /* as in Identity; 0 for the daemon's own */
    uint32_t account;         /* whose limits apply: a container's users share its owner's */
    int namespaces_parcel;    /* keeps those numbers from being reused; or -1 */
} Viewer;

typedef enum Access {
    ACCESS_GRANTED,
    ACCESS_UNKNOWN_TASK,
    ACCESS_OTHER_CONTAINER,
    ACCESS_OTHER_USER,
    ACCESS_OTHER_IDS,
    ACCESS_NOT_DUMPABLE,
    ACCESS_CAPABLE,
} Access;

int viewer_new(Viewer **ret);
Viewer *viewer_ref(Viewer *viewer);
void viewer_unref(Viewer *viewer);
DEFINE_CLEANUP(Viewer *, viewer_unref);

bool viewer_is_admin(const Viewer *viewer, const Config *config);
Access viewer_access(const Viewer *viewer, const Config *config, const Identity *task);
/* The same, with what Allow= rules grant on top. */
Access viewer_access_by_rules(const Viewer *viewer, const Config *config, const Identity *task,
                              const Cgroup *cgroup);
bool viewer_has_rules(const Viewer *viewer, const Config *config);
/* Whether it may read all that the recorder has. */
bool viewer_reads_history(const Viewer *viewer, const Config *config);
/* Whether the task is the viewer's, even if it is hidden: then the viewer may learn that it is. */
bool viewer_owns(const Viewer *viewer, const Identity *task);
/* Whether the viewer may read and stop a session that the other started. */
bool viewer_controls(const Viewer *viewer, const Config *config, const Viewer *other);

/* Turns the daemon's ids of a task into the viewer's. */
void viewer_translate(const Viewer *viewer, const Identity *task, uint32_t *pid, uint32_t *tid);

/* Completes "Cannot profile pid N: ...", with the rule and the remedy. */
const char *access_explain(Access access);
