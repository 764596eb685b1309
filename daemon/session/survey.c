#include "daemon/session/survey.h"

void survey_deinit(Survey *survey) {
    job_cancel(&survey->job);
    waiter_cancel(&survey->cgroup);
    buffer_deinit(&survey->entries);
}

static void count(Survey *survey, const SurveyEntry *entry, const Cgroup *cgroup) {
    const Session *session = survey->session;
    Access access = viewer_access_by_rules(session->viewer, survey->config, &entry->identity, cgroup);
    Target nameless = session->target;

    nameless.comms.n = 0;
    if (access == ACCESS_OTHER_CONTAINER ||
        !target_matches_task(&nameless, entry->identity.uid, cgroup, "", ""))
        return;

    bool matches =
        target_matches_task(&session->target, entry->identity.uid, cgroup, entry->comm, entry->comm);
    if (access == ACCESS_GRANTED)
        survey->n_visible += matches;
    else if (viewer_owns(session->viewer, &entry->identity))
        survey->n_hidden += matches;
    else
        survey->n_foreign++;
}

static void count_rest(Waiter *waiter) {
    Survey *survey = CONTAINER_OF(waiter, Survey, cgroup);
    SurveyEntry entry;

    for (; survey->entries.size - survey->n_bytes_done >= sizeof(entry);
         survey->n_bytes_done += sizeof(entry)) {
        memcpy(&entry, survey->entries.bytes + survey->n_bytes_done, sizeof(entry));

        const Cgroup *cgroup = cgroups_find(survey->cgroups, entry.identity.cgroup_id, entry.pid, waiter);
        if (!cgroup)
            return;
        count(survey, &entry, cgroup);
    }
    survey->done(survey);
}

static void on_surveyed(void *userdata, Reply *reply) {
    Survey *survey = userdata;

    buffer_put(&survey->entries, reply->payload.at, reply->payload.left);
    survey->complete = reply->status >= 0 && !survey->entries.failed;
    survey->cgroup.wake = count_rest;
    count_rest(&survey->cgroup);
}

void survey_start(Survey *survey) {
    _cleanup_(buffer_deinit) Buffer payload = {};
    const Session *session = survey->session;
    JobRequest request = {OPENER_SURVEY, ACCOUNT_PROC(session->viewer->account), 0, &payload, {}, on_surveyed,
                          survey};

    buffer_put_u32(&payload,
                   target_selects_by_name(&session->target) ? IDENTITY_NO_OWNER : session->viewer->uid);
    if (pool_submit(survey->cgroups->openers, &request, &survey->job) < 0)
        survey->done(survey);
}
