/* The processes that a session's watcher looks at. A family's are its members. Those of any other target come
 * from a census, which is repeated, so that the stacks of other processes are never touched. Each sample is
 * still judged by the pipeline. */
#pragma once

#include "base/cursor.h"
#include "daemon/session/session.h"

/* Starts zeroed, but for the first group, and stays in place. */
typedef struct Roster {
    Session *session;
    Cgroups *cgroups;
    void (*done)(struct Roster *roster);

    U32Vec pids;
    uint64_t due_ns;
    Buffer census;
    size_t n_bytes_done;
    Waiter cgroup;
} Roster;

void roster_deinit(Roster *roster);

bool roster_needs_census(const Roster *roster);
/* Takes the reply to WATCHER_CENSUS. `done` may be called before this returns. */
void roster_read_census(Roster *roster, Cursor census);

/* Appends the pids as WATCHER_WATCH takes them. */
int roster_put_pids(Roster *roster, Buffer *payload);
