#include "daemon/session/session.h"
#include "base/clock.h"

int session_new(Viewer *viewer, Session **ret) {
    Session *session = malloc(sizeof(*session));

    if (!session)
        return -ENOMEM;
    *session = (Session){.n_refs = 1, .viewer = viewer_ref(viewer)};
    *ret = session;
    return 0;
}

Session *session_ref(Session *session) {
    session->n_refs++;
    return session;
}

void session_unref(Session *session) {
    if (!session || --session->n_refs)
        return;
    if (session->timer)
        event_free(session->timer);
    tally_free(session->tally);
    target_deinit(&session->target);
    viewer_unref(session->viewer);
    charge_deinit(&session->charge);
    free(session);
}

uint64_t session_duration_ns(const Session *session) {
    uint64_t now_ns = monotonic_ns();

    return MIN(now_ns, session->end_ns) - session->start_ns;
}

void session_measure(Session *session) {
    if (!session->ended)
        session->has_cpu = target_cpu_ns(&session->target, &session->cpu_ns);
}
