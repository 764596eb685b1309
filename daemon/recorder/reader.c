#include "daemon/recorder/reader.h"
#include "base/clock.h"
#include "daemon/recorder/policy.h"

/* /proc gives a start time in clock ticks. */
#define START_SLACK_NS (10 * NS_PER_MS)

int reader_init(Reader *reader, Viewer *viewer, const Config *config) {
    _cleanup_(buffer_deinit) Buffer policy = {};

    reader->viewer = viewer_ref(viewer);
    reader->admin = viewer_is_admin(viewer, config);
    reader->whole_host = viewer_reads_history(viewer, config);
    policy_encode(config, &policy);
    return policy.failed ? -ENOMEM : policy_decode(cursor_of(policy.bytes, policy.size), &reader->policy);
}

void reader_deinit(Reader *reader) {
    viewer_unref(TAKE_PTR(reader->viewer));
    config_deinit(&reader->policy);
    target_deinit(&reader->target);
    vec_deinit(&reader->pids);
    vec_deinit(&reader->tids);
    vec_deinit(&reader->parents);
}

static bool is_of_this_container(const Reader *reader, const Subjects *subjects, const Subject *subject) {
    return reader->init_pid && subject->start_ns >= reader->init_start_ns &&
           (subject->start_ns >= reader->init_start_ns + START_SLACK_NS || subject->pid == reader->init_pid ||
            subject_descends_from(subjects, subject, reader->init_pid));
}

static bool is_named(const Reader *reader, const Subjects *subjects, const Subject *subject) {
    uint32_t pid = subject->pid, tid = subject->tid;

    viewer_translate(reader->viewer, &subject->identity, &pid, &tid);
    if (reader->tids.n && !u32_vec_contains(&reader->tids, tid))
        return false;
    VEC_FOREACH(parent, &reader->parents)
        if (subject_descends_from(subjects, subject, *parent))
            return true;
    return !reader->pids.n || u32_vec_contains(&reader->pids, pid);
}

static bool grants(const Reader *reader, const Config *policy, const Subject *subject, const Cgroup *cgroup) {
    return viewer_access_by_rules(reader->viewer, policy, &subject->identity, cgroup) == ACCESS_GRANTED;
}

Finding reader_judge(const Reader *reader, const Config *policy_then, bool in_this_boot,
                     const Subjects *subjects, const Subject *subject) {
    Cgroup cgroup = {subject_text(subjects, subject, SUBJECT_CGROUP),
                     subject_text(subjects, subject, SUBJECT_UNIT)};
    Finding finding = FINDING_SHOWN;

    if (reader->viewer->pid_ns && !(in_this_boot && is_of_this_container(reader, subjects, subject)))
        return FINDING_OTHER;
    if (!reader->whole_host && !(grants(reader, policy_then, subject, &cgroup) &&
                                 grants(reader, &reader->policy, subject, &cgroup))) {
        bool is_own = subject->identity.flags & IDENTITY_KNOWN
                          ? viewer_owns(reader->viewer, &subject->identity)
                          : subject->uid == reader->viewer->uid && !reader->viewer->pid_ns;
        if (!is_own)
            return FINDING_OTHER;
        finding = FINDING_WITHHELD;
    }

    return is_named(reader, subjects, subject) &&
                   target_matches_task(&reader->target, subject->uid, &cgroup,
                                       subject_text(subjects, subject, SUBJECT_PROCESS_COMM),
                                       subject_text(subjects, subject, SUBJECT_THREAD_COMM))
               ? finding
               : FINDING_OTHER;
}

bool reader_sees_kernel_names(const Reader *reader, const Config *policy_then) {
    return reader->admin || (policy_then->kernel_frames == KERNEL_FRAMES_NAMES &&
                             reader->policy.kernel_frames == KERNEL_FRAMES_NAMES);
}

bool reader_may_see_account(const Reader *reader, uint32_t account) {
    return reader->whole_host || account == reader->viewer->account ||
           viewer_has_rules(reader->viewer, &reader->policy);
}
