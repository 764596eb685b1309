#include "daemon/session/freeze.h"
#include "daemon/session/report.h"
#include "proto/profile-wire.h"
#include "proto/varlink.h"

static int encode(const Profile *profile, Buffer *chunks) {
    ProfileEncoder encoder = {.profile = profile};

    for (int more = 1; more;) {
        _cleanup_(json_object_putp) json_object *chunk = NULL;

        more = profile_encode_chunk(&encoder, &chunk);
        if (more < 0 || varlink_put_message(chunks, chunk) < 0)
            return -ENOMEM;
    }
    return 0;
}

void session_cancel_freeze(Session *session) {
    Report *report = TAKE_PTR(session->freezing);

    if (report)
        report_deinit(report);
    free(report);
}

static void on_reported(Report *report, Profile *reported) {
    _cleanup_(profile_freep) Profile *profile = reported;
    Session *session = report->session;

    if (profile && encode(profile, &session->frozen) >= 0) {
        ProfileTotals totals = profile_totals(profile);
        session->n_frozen_samples = totals.samples;
        session->n_frozen_truncated = totals.truncated;
    } else
        buffer_deinit(&session->frozen);
    session_cancel_freeze(session);
}

void session_freeze(Session *session) {
    assert(session->ended);
    if (session->frozen.size || session->freezing || !(session->freezing = calloc(1, sizeof(Report))))
        return;
    session->freezing->done = on_reported;
    report_start(session->freezing, session);
}

void session_freeze_now(Session *session) {
    session_freeze(session);
    if (session->freezing)
        report_hurry(session->freezing);
}
