#include "daemon/session/wanted.h"

bool session_needs_every_task(const Session *session) {
    const Config *config = session->sessions->config;

    return viewer_is_admin(session->viewer, config) || session->viewer->uid == 0 ||
           viewer_has_rules(session->viewer, config);
}

void wanted_update_pid(Sessions *sessions, uint32_t pid) {
    Wanted wanted = {};

    LIST_FOREACH(Session, session, &sessions->running, running_link)
        if (target_has_member(&session->target, pid)) {
            wanted.lanes |= session->lanes;
            wanted.children_lanes |= session->target.children ? session->lanes : 0;
        }
    if (sessions->collector->context.bpf)
        bpf_program_set_wanted(sessions->collector->context.bpf, WANTED_PID(pid), wanted);
}

static void update_unfiltered(Sessions *sessions) {
    uint64_t lanes = sessions->tapped_lanes;

    LIST_FOREACH(Session, session, &sessions->running, running_link)
        if (!session->target.has_family && session_needs_every_task(session))
            lanes |= session->lanes;
    if (sessions->collector->context.bpf)
        bpf_program_set_unfiltered(sessions->collector->context.bpf, lanes);
}

void wanted_set_tapped_lanes(Sessions *sessions, uint64_t lanes) {
    sessions->tapped_lanes = lanes;
    update_unfiltered(sessions);
}

void wanted_update(Sessions *sessions, const Session *changed) {
    BpfProgram *bpf = sessions->collector->context.bpf;
    uint64_t user_lanes = 0;

    if (!bpf)
        return;

    IDMAP_FOREACH(Member, member, &changed->target.members)
        wanted_update_pid(sessions, member->pid);
    update_unfiltered(sessions);

    LIST_FOREACH(Session, session, &sessions->running, running_link)
        if (!session->target.has_family && !session_needs_every_task(session) &&
            session->viewer->uid == changed->viewer->uid)
            user_lanes |= session->lanes;
    bpf_program_set_wanted(bpf, WANTED_USER(changed->viewer->uid), (Wanted){.lanes = user_lanes});

    /* Children that BPF had enlisted, but of which we had not yet heard when their session ended. */
    if (sessions->running.n == 0)
        bpf_program_clear_wanted(bpf);
}
