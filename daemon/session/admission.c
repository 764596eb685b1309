#include <inttypes.h>

#include "base/clock.h"
#include "daemon/session/admission.h"

/* The sum of the distinct rates of the user's running sessions, with this one among them. */
static uint64_t user_frequency_sum(const Sessions *sessions, const Session *session) {
    Trigger trigger = session_trigger(session);
    uint64_t sum = trigger_cost_hz(trigger), counted = 0;

    LIST_FOREACH(Session, other, &sessions->running, running_link)
        if (other->viewer->account == session->viewer->account &&
            !trigger_equals(session_trigger(other), trigger) && !(counted & other->lanes)) {
            sum += trigger_cost_hz(session_trigger(other));
            counted |= other->lanes;
        }
    return sum;
}

static int admit_rate(Sessions *sessions, const Session *session, bool admin, Refusal *refusal) {
    const Config *config = sessions->config;
    uint64_t highest = admin ? config->frequency_sum : MIN(config->user_frequency, config->frequency_sum);

    if (session->frequency < 1 || session->frequency > highest)
        return refuse(refusal, "OutOfRange",
                      "The frequency %u Hz is out of range: choose 1 to %" PRIu64 "%s.", session->frequency,
                      highest, admin ? "" : " (MaxUserFrequency in profd.conf)");
    if (!admin && user_frequency_sum(sessions, session) > config->user_frequency_sum)
        return refuse_at_limit(refusal, "MaxUserFrequencySum",
                               "Your sessions' frequencies may add up to %" PRIu64
                               " Hz: choose a lower one, or stop a session",
                               config->user_frequency_sum);
    if (collector_total_frequency(sessions->collector, session_trigger(session)) >
        config->frequency_sum + config->recorder_frequency)
        return refuse_at_limit(
            refusal, "MaxFrequencySum",
            "The host is sampled as fast as allowed: choose a lower frequency, or try later");
    return 0;
}

int sessions_admit(Sessions *sessions, const Session *session, uint64_t duration_ns, Refusal *refusal) {
    const Config *config = sessions->config;
    bool admin = viewer_is_admin(session->viewer, config);

    if (sessions->closing)
        return refuse(refusal, "Failed", "profd is shutting down. Try again when it is back.");
    if (!admin && quota_used_by(&sessions->quota, session->viewer->account) >= config->user_sessions)
        return refuse_at_limit(refusal, "MaxUserSessions",
                               "You have %" PRIu64 " sessions, the most allowed: stop one first",
                               config->user_sessions);
    if (!admin && sessions->quota.total_used >= config->sessions)
        return refuse_at_limit(refusal, "MaxSessions", "The host has as many sessions as allowed: try later");
    if (!admin && duration_ns > config->session_lifetime_ns)
        return refuse_at_limit(refusal, "MaxSessionTime",
                               "A session can last %" PRIu64 " s at most: choose a shorter duration",
                               config->session_lifetime_ns / NS_PER_SEC);

    LIST_FOREACH(Session, other, &sessions->all, link)
        if (*session->name && streq(other->name, session->name) &&
            sessions_is_own(sessions, session->viewer, other))
            return refuse(refusal, "NameInUse",
                          "You already have a session named %s. Stop it, or choose another name.",
                          session->name);
    return admit_rate(sessions, session, admin, refusal);
}
