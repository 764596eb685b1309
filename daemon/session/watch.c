

#include "daemon/session/watch.h"
#include "base/timer.h"
#include "daemon/helper/watcher-protocol.h"
#include "daemon/session/roster.h"
#include "daemon/session/wanted.h"

#define WATCHERS_MAX 64
#define FAILURES_MAX 3
/* How long a snapshot goes on for threads that are running, and that the timer has not caught. */
#define SNAPSHOT_PATIENCE_NS (300 * NS_PER_MS)
#define SNAPSHOT_RETRY_NS (2 * NS_PER_MS)
#define RETRY_NS (50 * NS_PER_MS)

typedef struct Watch {
    Attachment attachment;
    Watches *watches;
    Session *session; /* NULL for an orphan */
    Link orphan_link;
    Charge charge;
    uint64_t key;
    Job *job;
    bool is_prepared;
    struct event *pause;
    List waiters;
    int error;
    unsigned n_failures;

    Roster roster;
    uint64_t sequence, n_reconfigurations, next_tick_ns;
    IdMap dwells;      /* by tid */
    size_t n_reported; /* of those, in this job */

    /* For a snapshot. */
    uint64_t progress_ns;
    bool is_last;
    size_t n_taken, n_missing; /* in this pass */
    bool is_over_budget;
} Watch;

int watches_init(Watches *watches, Pipeline *pipeline) {
    static const PoolSettings settings = {
        .program = "watcher",
        .timeout_ns = 5 * NS_PER_SEC,
        .start_timeout_ns = NS_PER_MINUTE, /* for the verifier, on a busy host */
        .idle_ns = NS_PER_SEC,
        .helpers_max = WATCHERS_MAX,
        .account_running_max = WATCHERS_MAX,
        .account_stuck_max = 4,
    };

    watches->pipeline = pipeline;
    return pool_new(pipeline->sessions->loop, &settings, &watches->watchers);
}

const char *watches_obstacle(const Watches *watches) {
    return watches->pipeline->sessions->collector->context.bpf
               ? NULL
               : "it needs the BPF sampler, and 'profctl status' says why that is not in use";
}

static Watch *watch_of(const Session *session) {
    return CONTAINER_OF(session->watch, Watch, attachment);
}

static void drop_dwells(IdMap *dwells) {
    IDMAP_FOREACH(Dwell, dwell, dwells)
        dwell_unref(dwell);
    idmap_deinit(dwells);
}

static void watch_free(Watch *watch) {
    assert(!watch->waiters.n);
    list_remove(&watch->watches->orphans, &watch->orphan_link);
    job_cancel(&watch->job);
    event_drop(&watch->pause);
    roster_deinit(&watch->roster);
    drop_dwells(&watch->dwells);
    charge_deinit(&watch->charge);
    free(watch);
}

void watches_deinit(Watches *watches) {
    LIST_FOREACH(Watch, watch, &watches->orphans, orphan_link)
        watch_free(watch);
    pool_free(TAKE_PTR(watches->watchers));
    quota_deinit(&watches->quota);
}

/* A watcher that is loading stays charged, or clients that leave at once could have any number loaded. */
static void release(Attachment *attachment) {
    Watch *watch = CONTAINER_OF(attachment, Watch, attachment);

    if (watch->job && !watch->is_prepared) {
        watch->session = NULL;
        list_append(&watch->watches->orphans, &watch->orphan_link);
    } else
        watch_free(watch);
}

static int submit(Watch *watch, WatcherOperation operation, const Buffer *payload, JobCallback *callback) {
    JobRequest request = {operation, watch->session->viewer->account, watch->key, payload, {}, callback,
                          watch};

    return pool_submit(watch->watches->watchers, &request, &watch->job);
}

/* The next job gets a fresh watcher, which knows no thread. May end the session, and with it the watch. */
static void fail(Watch *watch, int error) {
    Session *session = watch->session;

    watch->sequence++;
    watch->next_tick_ns = watch->next_tick_ns ?: session->start_ns;
    if (++watch->n_failures < FAILURES_MAX) {
        timer_arm(watch->pause, RETRY_NS);
        return;
    }
    uint64_t now_ns = MIN(monotonic_ns(), session->end_ns);
    session->watching.missed_ns += now_ns - MIN(now_ns, watch->next_tick_ns);
    session->ended_early = true;
    session_end(session, error == -ETIMEDOUT || error == -EBUSY ? "reading a thread's stack did not return"
                                                                : "profd-watcher keeps failing");
}

static bool is_snapshot(const Watch *watch) {
    return watch->session->event == EVENT_SNAPSHOT;
}

/* Whether a later pass could do better. */
static bool is_poor(const Sample *sample) {
    Truncation cause = sample->user.beyond_end;

    return cause == TRUNCATION_MOVED || cause == TRUNCATION_LOCKED || cause == TRUNCATION_BUDGET;
}

/* A thread that is running is left to the timer, or to a later pass. */
static void take_for_snapshot(Watch *watch, const Record *record) {
    IdMap *threads = &watch->session->snapshot;
    bool is_final = watch->is_last || !is_poor(&record->sample);

    if (idmap_get(threads, record->tid) == SNAPSHOT_TAKEN)
        return;
    if (idmap_put(threads, record->tid, is_final ? SNAPSHOT_TAKEN : SNAPSHOT_AWAITED) < 0)
        watch->session->n_lost++;
    else if (is_final) {
        watch->n_taken++;
        pipeline_apply_watched(watch->watches->pipeline, record, watch->session, NULL);
    } else {
        watch->n_missing++;
        watch->is_over_budget |= record->sample.user.beyond_end == TRUNCATION_BUDGET;
    }
}

static void take_sample(Watch *watch, const Record *record) {
    Dwell *dwell = malloc(sizeof(*dwell));
    Dwell *old = idmap_remove(&watch->dwells, record->tid);

    watch->n_reported -= old && old->sequence == watch->sequence;
    dwell_unref(old);
    if (dwell && idmap_put(&watch->dwells, record->tid, dwell) >= 0) {
        *dwell = (Dwell){.n_refs = 1, .tid = record->tid, .cpu = record->cpu, .sequence = watch->sequence};
        watch->n_reported++;
    } else
        free(TAKE_PTR(dwell));
    pipeline_apply_watched(watch->watches->pipeline, record, watch->session, dwell);
}

static void take_still(Watch *watch, const Part *part, Cursor tids) {
    while (tids.left) {
        Dwell *dwell = idmap_get(&watch->dwells, cursor_u32(&tids));

        if (dwell) {
            watch->n_reported += dwell->sequence != watch->sequence;
            dwell->sequence = watch->sequence;
            dwell_repeat(dwell, watch->session, part->time_ns, part->address);
        } else
            watch->session->n_lost += part->address;
    }
}

static void take_parts(Watch *watch, Cursor parts) {
    Session *session = watch->session;
    Decoder *decoder = &session->sessions->collector->merge.decoder;

    while (parts.left) {
        Cursor ahead = parts;
        Record record;
        Part part;

        cursor_read(&ahead, &part, sizeof(part));
        if (part.time_ns >= session->end_ns)
            return;
        if (part.kind == PART_STILL) {
            Cursor tids = cursor_slice(&ahead, part.size);
            parts = ahead;
            if (!is_snapshot(watch))
                take_still(watch, &part, tids);
        } else if (decode_parts(decoder, &parts, &record))
            (is_snapshot(watch) ? take_for_snapshot : take_sample)(watch, &record);
    }
}

/* The watcher forgets a thread that one pass has not reported. */
static void forget_the_absent(Watch *watch) {
    _cleanup_(vec_deinit) U32Vec absent = {};

    IDMAP_FOREACH(Dwell, dwell, &watch->dwells)
        if (dwell->sequence != watch->sequence)
            (void)VEC_PUSH(&absent, dwell->tid);
    VEC_FOREACH(tid, &absent)
        dwell_unref(idmap_remove(&watch->dwells, *tid));
}

static void advance(Watch *watch);

static void end_snapshot_pass(Watch *watch) {
    uint64_t now_ns = monotonic_ns();

    if (!watch->n_missing) {
        session_end(watch->session, "every thread has been looked at");
        return;
    }
    /* Many large stacks take many budgets. */
    if (!watch->progress_ns || (watch->n_taken && watch->is_over_budget))
        watch->progress_ns = now_ns;
    watch->is_last = now_ns - watch->progress_ns >= SNAPSHOT_PATIENCE_NS;
    timer_arm(watch->pause, watch->is_over_budget ? WATCH_JOB_NS : SNAPSHOT_RETRY_NS);
}

static void on_watched(void *userdata, Reply *reply) {
    Watch *watch = userdata;
    Session *session = watch->session;
    WatchReply counts;

    if (reply->status < 0) {
        fail(watch, reply->status);
        return;
    }
    cursor_read(&reply->payload, &counts, sizeof(counts));
    session->watching.n_passes += counts.n_passes;
    session->watching.n_ticks += counts.n_ticks;
    session->watching.missed_ns += counts.n_missed * (NS_PER_SEC / session->frequency);
    watch->next_tick_ns = counts.next_tick_ns;
    watch->n_failures = 0;
    watch->n_missing = watch->n_taken = watch->n_reported = 0;
    watch->is_over_budget = false;

    /* The model must have heard of the code that these stacks are in, and of the execs and forks that
     * decide who is watched next. */
    collector_drain(session->sessions->collector);
    take_parts(watch, reply->payload);

    if (is_snapshot(watch))
        end_snapshot_pass(watch);
    else {
        if (counts.n_passes && watch->n_reported < watch->dwells.n)
            forget_the_absent(watch);
        advance(watch);
    }
}

static int ask_to_watch(Watch *watch) {
    _cleanup_(buffer_deinit) Buffer payload = {};
    const Sessions *sessions = watch->session->sessions;

    /* Under new rules, every thread is judged anew. */
    watch->sequence += 1 + (watch->n_reconfigurations != sessions->n_reconfigurations);
    watch->n_reconfigurations = sessions->n_reconfigurations;

    WatchRequest request = {watch->sequence, watch->next_tick_ns,
                            sessions->config->user_stack_bytes_per_sec / (NS_PER_SEC / WATCH_JOB_NS),
                            is_snapshot(watch) ? 0 : watch->session->frequency,
                            is_snapshot(watch) ? WATCH_ALL : WATCH_WAITING};
    buffer_put(&payload, &request, sizeof(request));

    int r = roster_put_pids(&watch->roster, &payload);
    return r < 0 ? r : submit(watch, WATCHER_WATCH, &payload, on_watched);
}

static void on_roster_read(Roster *roster) {
    advance(CONTAINER_OF(roster, Watch, roster));
}

static void on_census(void *userdata, Reply *reply) {
    Watch *watch = userdata;

    if (reply->status < 0)
        fail(watch, reply->status);
    else
        roster_read_census(&watch->roster, reply->payload);
}

static void advance(Watch *watch) {
    _cleanup_(buffer_deinit) Buffer payload = {};
    int r;

    if (roster_needs_census(&watch->roster)) {
        buffer_put_u32(&payload, session_needs_every_task(watch->session) ? IDENTITY_NO_OWNER
                                                                          : watch->session->viewer->uid);
        r = submit(watch, WATCHER_CENSUS, &payload, on_census);
    } else
        r = ask_to_watch(watch);
    if (r < 0)
        fail(watch, r);
}

static void on_pause_over(int fd, short what, void *userdata) {
    advance(userdata);
}

void watch_start(Session *session) {
    timer_arm(watch_of(session)->pause, 0);
}

static void on_prepared(void *userdata, Reply *reply) {
    Watch *watch = userdata;

    watch->is_prepared = true;
    watch->error = reply->status;
    if (watch->session)
        waiters_wake(&watch->waiters);
    else
        watch_free(watch);
}

static int refuse_to_watch(Refusal *refusal, const char *reason) {
    return refuse(refusal, "NotSupported",
                  "This host cannot show threads that wait: %s. It can sample cpu-clock.", reason);
}

int watch_check(const Session *session, Refusal *refusal) {
    int error = watch_of(session)->error;

    if (error == -EOPNOTSUPP)
        return refuse_to_watch(refusal,
                               "its kernel does not load the BPF task iterator, which needs Linux 5.18");
    if (error == -EBUSY)
        return refuse(
            refusal, "Failed",
            "Reading your threads' stacks hangs, probably on a file system that does not answer. Try "
            "again when that does.");
    return error;
}

static int charge_watch(Watch *watch, Refusal *refusal) {
    const Config *config = watch->watches->pipeline->sessions->config;
    bool admin = viewer_is_admin(watch->session->viewer, config);
    Quota *quota = &watch->watches->quota;

    quota->user_limit = admin ? WATCHERS_MAX : config->user_watchers;
    quota->total_limit = admin ? WATCHERS_MAX : MIN(config->watchers, WATCHERS_MAX);
    watch->charge = charge_of(quota, watch->session->viewer->account);

    int r = charge_set(&watch->charge, 1);
    if (r == -EDQUOT || r == -ENOSPC)
        return refuse_at_limit(refusal, r == -EDQUOT ? "MaxUserWatchers" : "MaxWatchers",
                               "%s as many sessions on waiting threads as allowed: stop one, or try later",
                               r == -EDQUOT ? "You have" : "The host has");
    return r;
}

int watch_new(Watches *watches, Session *session, Waiter *waiter, Refusal *refusal) {
    if (watches_obstacle(watches))
        return refuse_to_watch(refusal, watches_obstacle(watches));

    Watch *watch = malloc(sizeof(*watch));
    if (!watch)
        return -ENOMEM;
    *watch = (Watch){
        .attachment.release = release,
        .watches = watches,
        .session = session,
        .key = ++watches->n_begun,
        .pause = evtimer_new(watches->pipeline->sessions->loop, on_pause_over, watch),
        .roster = {.session = session, .cgroups = watches->pipeline->cgroups, .done = on_roster_read}};
    session->watch = &watch->attachment;

    int r = watch->pause ? charge_watch(watch, refusal) : -ENOMEM;
    if (r >= 0)
        r = submit(watch, WATCHER_PREPARE, NULL, on_prepared);
    if (r >= 0)
        waiter_wait(waiter, &watch->waiters);
    return r;
}
