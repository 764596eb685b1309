#include "daemon/session/freeze.h"
#include "base/timer.h"
#include "daemon/session/report.h"
#include "proto/profile-wire.h"
#include "proto/varlink.h"

typedef struct Freezing {
    Report report;
    Profile *profile;
    ProfileEncoder encoder;
    Buffer chunks;
    struct event *resume;
    bool is_hurried;
} Freezing;

void session_cancel_freeze(Session *session) {
    Freezing *freezing = TAKE_PTR(session->freezing);

    if (!freezing)
        return;
    event_drop(&freezing->resume);
    buffer_deinit(&freezing->chunks);
    profile_free(freezing->profile);
    report_deinit(&freezing->report);
    free(freezing);
}

/* Returns as profile_encode_chunk() does. */
static int add_chunk(Freezing *freezing) {
    _cleanup_(json_object_putp) json_object *chunk = NULL;
    int more = profile_encode_chunk(&freezing->encoder, &chunk);

    return more < 0 || varlink_put_message(&freezing->chunks, chunk) < 0 ? -ENOMEM : more;
}

/* One chunk for each turn of the loop, so that the rings are not kept waiting. */
static void encode(Freezing *freezing) {
    Session *session = freezing->report.session;
    int r;

    while ((r = add_chunk(freezing)) > 0)
        if (!freezing->is_hurried && freezing->resume && timer_arm(freezing->resume, 0) >= 0)
            return;

    if (r == 0) {
        ProfileTotals totals = profile_totals(freezing->profile);
        session->n_frozen_samples = totals.samples;
        session->n_frozen_truncated = totals.truncated;
        session->frozen = freezing->chunks;
        freezing->chunks = (Buffer){};
    }
    session_cancel_freeze(session);
}

static void on_resume(int fd, short what, void *userdata) {
    encode(userdata);
}

static void on_reported(Report *report, Profile *profile) {
    Freezing *freezing = CONTAINER_OF(report, Freezing, report);

    freezing->encoder.profile = freezing->profile = profile;
    if (profile)
        encode(freezing);
    else
        session_cancel_freeze(report->session);
}

void session_freeze(Session *session) {
    assert(session->ended);
    if (session->frozen.size || session->freezing || !(session->freezing = malloc(sizeof(Freezing))))
        return;
    *session->freezing =
        (Freezing){.report.done = on_reported,
                   .resume = evtimer_new(session->sessions->loop, on_resume, session->freezing)};
    report_start(&session->freezing->report, session);
}

void session_freeze_now(Session *session) {
    session_freeze(session);
    if (!session->freezing)
        return;
    session->freezing->is_hurried = true;
    if (session->freezing->profile)
        encode(session->freezing);
    else
        report_hurry(&session->freezing->report);
}
