#include "daemon/session/roster.h"
#include "base/clock.h"
#include "daemon/bpf/watcher.h"
#include "daemon/session/sessions.h"

#define CENSUS_INTERVAL_NS (250 * NS_PER_MS)
/* Keeps a large host's census at a small part of the event loop's time. */
#define CENSUS_NS_PER_THREAD (50 * NS_PER_US)

void roster_deinit(Roster *roster) {
    waiter_cancel(&roster->cgroup);
    buffer_deinit(&roster->census);
    vec_deinit(&roster->pids);
}

bool roster_needs_census(const Roster *roster) {
    const Session *session = roster->session;

    return !session->target.has_family &&
           (session->event == EVENT_SNAPSHOT ? !roster->due_ns : monotonic_ns() >= roster->due_ns);
}

static bool is_wanted(const Session *session, const Resident *resident, const Cgroup *cgroup) {
    return target_matches_task(&session->target, resident->identity.uid, cgroup, resident->process_comm,
                               resident->comm) &&
           viewer_access_by_rules(session->viewer, session->sessions->config, &resident->identity, cgroup) ==
               ACCESS_GRANTED;
}

static void read_on(Waiter *waiter) {
    Roster *roster = CONTAINER_OF(waiter, Roster, cgroup);
    Resident resident;

    for (; roster->n_bytes_done + sizeof(resident) <= roster->census.size;
         roster->n_bytes_done += sizeof(resident)) {
        memcpy(&resident, roster->census.bytes + roster->n_bytes_done, sizeof(resident));
        resident.comm[COMM_SIZE - 1] = resident.process_comm[COMM_SIZE - 1] = 0;
        if (!resident.pid || (roster->pids.n && roster->pids.items[roster->pids.n - 1] == resident.pid))
            continue;

        const Cgroup *cgroup =
            cgroups_find(roster->cgroups, resident.identity.cgroup_id, resident.tid, waiter);
        if (!cgroup)
            return;
        if (is_wanted(roster->session, &resident, cgroup) && VEC_PUSH(&roster->pids, resident.pid) < 0)
            roster->session->watching.is_partial = true;
    }

    roster->due_ns = monotonic_ns() +
                     MAX(CENSUS_INTERVAL_NS, roster->census.size / sizeof(resident) * CENSUS_NS_PER_THREAD);
    buffer_deinit(&roster->census);
    roster->done(roster);
}

void roster_read_census(Roster *roster, Cursor census) {
    buffer_put(&roster->census, census.at, census.left);
    roster->session->watching.is_partial |= roster->census.failed;
    roster->pids.n = roster->n_bytes_done = 0;
    roster->cgroup.wake = read_on;
    read_on(&roster->cgroup);
}

static int list_family(Roster *roster) {
    const Session *session = roster->session;

    roster->pids.n = 0;
    IDMAP_FOREACH(Member, member, &session->target.members) {
        const Process *process = idmap_get(&session->sessions->model->processes, member->pid);

        if (process && !process->exited_ns && process->n_execs >= member->from_exec &&
            VEC_PUSH(&roster->pids, member->pid) < 0)
            return -ENOMEM;
    }
    return 0;
}

int roster_put_pids(Roster *roster, Buffer *payload) {
    U32Vec *pids = &roster->pids;
    size_t n = 0;

    if (roster->session->target.has_family && list_family(roster) < 0)
        return -ENOMEM;

    VEC_SORT(pids, compare_u32);
    VEC_FOREACH(pid, pids)
        if (!n || pids->items[n - 1] != *pid)
            pids->items[n++] = *pid;
    roster->session->watching.is_partial |= n > WATCHED_PIDS_MAX;
    pids->n = MIN(n, WATCHED_PIDS_MAX);
    buffer_put(payload, pids->items, VEC_BYTES(pids));
    return 0;
}
