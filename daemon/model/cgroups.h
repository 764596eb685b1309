/* From the cgroup ID in a sample to its path and systemd unit. IDs are not reused, and cgroups cannot be
 * renamed, so an answer never goes stale. */
#pragma once

#include "base/idmap.h"
#include "base/waiter.h"
#include "daemon/helper/pool.h"

/* Both are "" if unknown. */
typedef struct Cgroup {
    const char *path;
    const char *unit; /* the system's, or under a user's manager that one's */
} Cgroup;

/* Starts zeroed, but for the pool. */
typedef struct Cgroups {
    Pool *openers;
    IdMap by_id;
    List settled; /* oldest first */
} Cgroups;

void cgroups_deinit(Cgroups *cgroups);

/* `tid` was seen in it. Returns NULL if the waiter has to wait; without a waiter, the unknown cgroup. The
 * result holds until the event loop runs again. */
const Cgroup *cgroups_find(Cgroups *cgroups, uint64_t id, uint32_t tid, Waiter *waiter);

/* Whether its unit, or a slice around that, matches. Users choose the names of user units themselves. */
bool cgroup_has_unit(const Cgroup *cgroup, const char *pattern, bool with_user_units);
