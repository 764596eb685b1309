#include "daemon/session/pipeline.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/session/report.h"

/* A sample on its way. */
typedef struct Passage {
    Pipeline *pipeline;
    Sighting sighting;
    uint32_t cpu;
    Sample sample;
    char process_comm[COMM_SIZE];
    AddressSpace *space;
    bool needs_identity, needs_scan, has_scanned;
    bool in_exec; /* perhaps: the process has not been seen running since it executed */
    bool hurried; /* it may not wait */

    Session **takers; /* NULL for one that has dropped out */
    size_t n_takers;
    bool is_tapped;
    const uint32_t *ancestors;
    size_t n_ancestors;

    Waiter waiter;
    Link link;
    Charge charge;
} Passage;

static void drop_taker(Passage *passage, size_t i) {
    Session *session = TAKE_PTR(passage->takers[i]);

    /* Only a copy holds references. */
    if (!session || !passage->charge.amount)
        return;
    session->n_waiting--;
    reports_note_sample(session, passage->sighting.time_ns);
    session_unref(session);
}

/* For labels and for choosing, never for access. */
static const Identity *last_seen(const Passage *passage) {
    return passage->sample.identity.flags & IDENTITY_KNOWN ? &passage->sample.identity
                                                           : &passage->sighting.process->identity;
}

static const char *process_comm(const Passage *passage) {
    return *passage->process_comm ? passage->process_comm : passage->sighting.process->comm;
}

static const char *thread_comm(const Passage *passage) {
    return *passage->sample.comm ? passage->sample.comm
                                 : process_thread_comm(passage->sighting.process, passage->sighting.tid);
}

static bool admits(const Passage *passage, Session *session, const Cgroup *cgroup) {
    if (!target_matches_task(&session->target, last_seen(passage)->uid, cgroup, process_comm(passage),
                             thread_comm(passage)))
        return false;
    if (viewer_access_by_rules(session->viewer, passage->pipeline->sessions->config,
                               &passage->sample.identity, cgroup) == ACCESS_GRANTED)
        return true;

    /* Of what other users do, not even a count is told. */
    session->n_withheld += session->target.has_family || viewer_owns(session->viewer, last_seen(passage));
    return false;
}

/* Returns whether any taker is left. */
static bool authorise(Passage *passage, const Cgroup *cgroup) {
    bool any = passage->is_tapped;

    for (size_t i = 0; i < passage->n_takers; i++) {
        if (passage->takers[i] && !admits(passage, passage->takers[i], cgroup))
            drop_taker(passage, i);
        any |= passage->takers[i] != NULL;
    }
    return any;
}

static KernelFrames kernel_frames_for(const Pipeline *pipeline, const Session *session) {
    const Config *config = pipeline->sessions->config;

    return viewer_is_admin(session->viewer, config) ? KERNEL_FRAMES_NAMES : config->kernel_frames;
}

static bool needs_kernel_names(const Passage *passage) {
    for (size_t i = 0; i < passage->n_takers; i++) {
        const Session *session = passage->takers[i];
        if (session && !session->user_only &&
            kernel_frames_for(passage->pipeline, session) == KERNEL_FRAMES_NAMES)
            return true;
    }
    return passage->is_tapped;
}

/* Fills in the frames that end just before the user's. Returns false if their names are not ready. */
static bool read_kernel_frames(Passage *passage, Frame *user_frames) {
    KernelSymbols *symbols = passage->pipeline->sessions->kernel;
    size_t n = passage->sample.n_kernel_frames;
    Cursor addresses = cursor_of(passage->sample.kernel_frames, n * sizeof(uint64_t));
    bool waits = n && !passage->hurried && needs_kernel_names(passage);

    for (size_t i = 0; i < n; i++) {
        uint64_t address = cursor_u64(&addresses);
        if (waits && !kernel_symbols_ready(symbols, address, passage->sighting.time_ns, &passage->waiter))
            return false;
        (user_frames - n)[i] = (Frame){(void *)kernel_symbols_version(symbols, address), address,
                                       FRAME_KERNEL, i ? FRAME_RETURN : FRAME_INTERRUPTED};
    }
    return true;
}

static Code locate(void *userdata, uint64_t address) {
    Passage *passage = userdata;
    const Mapping *mapping = address_space_find(passage->space, address);

    /* A sample that waited for a scan has the space of a later time. */
    if (!mapping || (!mapping->origin->scanned && mapping->origin->time_ns > passage->sighting.time_ns))
        return (Code){.kind = CODE_UNMAPPED};

    Code code = catalog_locate(passage->pipeline->catalog, &passage->sighting, mapping, &passage->waiter);
    if (code.kind == CODE_PENDING && passage->hurried) {
        waiter_cancel(&passage->waiter);
        code.kind = CODE_UNMAPPED;
    }
    return code;
}

/* What the sampler could not know about a walk that fell short. */
static void diagnose(Passage *passage, Unwound *unwound) {
    const Snapshot *user = &passage->sample.user;
    Sessions *sessions = passage->pipeline->sessions;

    if (unwound->truncation == TRUNCATION_UNMAPPED && passage->hurried)
        unwound->truncation = TRUNCATION_MEMORY;
    else if (unwound->truncation == TRUNCATION_UNMAPPED && unwound->n_frames == 0 &&
             passage->sample.n_kernel_frames && passage->in_exec)
        /* These are the old program's registers. The new one has no stack yet. */
        unwound->truncation = TRUNCATION_NONE;
    else if (unwound->truncation == TRUNCATION_UNREADABLE && !sessions->collector->context.bpf &&
             user->n_pieces)
        checker_touch_stack(sessions->scanner, &passage->sighting, user->pieces[0].address,
                            PERF_STACK_COPY_BYTES);
}

static int unwind_user(Passage *passage, Frame *frames, Unwound *ret) {
    *ret = (Unwound){0, passage->sample.user_state == USER_STATE_FOREIGN ? TRUNCATION_ABI : TRUNCATION_NONE};
    if (passage->sample.user_state != USER_STATE_NATIVE)
        return 0;

    int r = unwind(&passage->sample.user, locate, passage, frames, ret);
    if (r < 0)
        return r;

    /* The walk may have asked about an address that it then did without. */
    waiter_cancel(&passage->waiter);
    diagnose(passage, ret);
    return 0;
}

static Stack stack_of(const Passage *passage, const Cgroup *cgroup, const Frame *user_frames, size_t n_kernel,
                      Unwound unwound) {
    /* A kernel stack that was cut does not join the user's. */
    bool is_cut = n_kernel == KERNEL_FRAMES_MAX;

    return (Stack){
        .time_ns = passage->sighting.time_ns,
        .cpu = passage->cpu,
        .pid = passage->sighting.process->pid,
        .tid = passage->sighting.tid,
        .uid = last_seen(passage)->uid,
        .process_comm = process_comm(passage),
        .thread_comm = thread_comm(passage),
        .unit = cgroup->unit,
        .cgroup = cgroup->path,
        .frames = user_frames - n_kernel,
        .n_frames = n_kernel + (is_cut ? 0 : unwound.n_frames),
        .truncation = is_cut ? TRUNCATION_DEPTH : unwound.truncation,
    };
}

static void count(const Passage *passage, Session *session, const Cgroup *cgroup, Frame *user_frames,
                  Unwound unwound) {
    size_t n_kernel = session->user_only ? 0 : passage->sample.n_kernel_frames;
    Frame outermost = user_frames[-1];

    if (n_kernel && kernel_frames_for(passage->pipeline, session) == KERNEL_FRAMES_HIDDEN) {
        user_frames[-1] = (Frame){.kind = FRAME_KERNEL};
        n_kernel = 1;
    }

    Stack stack = stack_of(passage, cgroup, user_frames, n_kernel, unwound);
    viewer_translate(session->viewer, &passage->sample.identity, &stack.pid, &stack.tid);
    if (tally_add(session->tally, &stack) < 0) {
        session->n_lost++;
        passage->pipeline->losses[LOSS_NO_MEMORY]++;
    }
    tally_charge(session->tally, &session->memory, 0);
    user_frames[-1] = outermost;
}

static void feed_tap(const Passage *passage, const Cgroup *cgroup, const Frame *user_frames,
                     Unwound unwound) {
    Stack stack = stack_of(passage, cgroup, user_frames, passage->sample.n_kernel_frames, unwound);
    Tap *tap = passage->pipeline->tap;

    if (tap)
        tap->take(tap, &stack,
                  &(Provenance){passage->sighting.process, &passage->sample.identity, passage->ancestors,
                                passage->n_ancestors});
}

/* Returns false if the waiter now waits. */
static bool identify(Passage *passage) {
    if (passage->needs_identity && !passage->hurried &&
        checker_identify(passage->pipeline->sessions->scanner, &passage->sighting, &passage->waiter,
                         &passage->sample.identity) == VERDICT_PENDING)
        return false;
    passage->needs_identity = false;
    return true;
}

/* Returns false if the waiter now waits. It does so for one scan only, whatever comes of that. */
static bool complete_space(Passage *passage) {
    Process *process = passage->sighting.process;

    if (!passage->needs_scan)
        return true;
    if (!passage->has_scanned && !passage->hurried &&
        scanner_demand(passage->pipeline->sessions->scanner, process, &passage->waiter)) {
        passage->has_scanned = true;
        return false;
    }

    passage->needs_scan = false;
    if (process->complete && process->n_execs == passage->sighting.n_execs) {
        address_space_unref(passage->space);
        passage->space = address_space_ref(process->space);
    }
    return true;
}

/* Returns false if the waiter now waits. */
static bool advance(Passage *passage) {
    Frame *user_frames = passage->pipeline->frames + KERNEL_FRAMES_MAX;
    Unwound unwound;

    if (!identify(passage))
        return false;
    const Cgroup *cgroup = cgroups_find(passage->pipeline->cgroups, last_seen(passage)->cgroup_id,
                                        passage->sighting.tid, passage->hurried ? NULL : &passage->waiter);
    if (!cgroup)
        return false;
    if (!authorise(passage, cgroup))
        return true;
    if (!complete_space(passage) || unwind_user(passage, user_frames, &unwound) < 0 ||
        !read_kernel_frames(passage, user_frames))
        return false;

    passage->pipeline->truncations[unwound.truncation]++;
    for (size_t i = 0; i < passage->n_takers; i++)
        if (passage->takers[i])
            count(passage, passage->takers[i], cgroup, user_frames, unwound);
    if (passage->is_tapped)
        feed_tap(passage, cgroup, user_frames, unwound);
    return true;
}

static void copy_free(Passage *copy) {
    waiter_cancel(&copy->waiter);
    list_remove(&copy->pipeline->waiting, &copy->link);
    for (size_t i = 0; i < copy->n_takers; i++)
        drop_taker(copy, i);
    address_space_unref(copy->space);
    process_unref(copy->sighting.process);
    charge_deinit(&copy->charge);
    free(copy);
}

static void on_woken(Waiter *waiter) {
    Passage *copy = CONTAINER_OF(waiter, Passage, waiter);

    if (advance(copy))
        copy_free(copy);
}

static void *append(uint8_t **at, const void *bytes, size_t size) {
    void *start = *at;

    if (size)
        *at = mempcpy(*at, bytes, size);
    return start;
}

/* Moves the sample out of the ring, into one block, to wait where the original does. */
static int make_wait(Passage *passage) {
    const Snapshot *user = &passage->sample.user;
    Pipeline *pipeline = passage->pipeline;
    size_t size = sizeof(Passage) + passage->n_takers * sizeof(Session *) +
                  user->n_pieces * sizeof(StackPiece) + user->n_links * sizeof(FrameLink) +
                  passage->sample.n_kernel_frames * sizeof(uint64_t) +
                  passage->n_ancestors * sizeof(uint32_t);
    List *awaited = passage->waiter.list;

    waiter_cancel(&passage->waiter);
    for (size_t i = 0; i < user->n_pieces; i++)
        size += user->pieces[i].size;

    /* The first sample to hold a space may be all that keeps it alive. */
    size_t space_size =
        passage->space && passage->space->n_refs <= 2 ? address_space_copy_bytes(passage->space) : 0;
    Charge charge =
        charge_of(&pipeline->waiting_bytes, identity_account(&passage->sighting.process->identity));
    pipeline->waiting_bytes.user_limit = pipeline->sessions->config->user_waiting_bytes;
    pipeline->waiting_bytes.total_limit = pipeline->sessions->config->waiting_bytes;
    uint8_t *at = charge_set(&charge, size + space_size) < 0 ? NULL : malloc(size);
    if (!at) {
        charge_deinit(&charge);
        return -ENOMEM;
    }

    Passage *copy = append(&at, passage, sizeof(Passage));
    StackPiece *pieces = append(&at, user->pieces, user->n_pieces * sizeof(StackPiece));
    copy->takers = append(&at, passage->takers, passage->n_takers * sizeof(Session *));
    copy->sample.user.links = append(&at, user->links, user->n_links * sizeof(FrameLink));
    copy->sample.kernel_frames =
        append(&at, passage->sample.kernel_frames, passage->sample.n_kernel_frames * sizeof(uint64_t));
    copy->ancestors = append(&at, passage->ancestors, passage->n_ancestors * sizeof(uint32_t));
    copy->sample.user.pieces = pieces;
    for (size_t i = 0; i < user->n_pieces; i++)
        pieces[i].bytes = append(&at, pieces[i].bytes, pieces[i].size);

    copy->charge = charge;
    process_ref(copy->sighting.process);
    address_space_ref(copy->space);
    for (size_t i = 0; i < copy->n_takers; i++)
        if (copy->takers[i])
            session_ref(copy->takers[i])->n_waiting++;
    list_append(&pipeline->waiting, &copy->link);
    waiter_wait(&copy->waiter, awaited);
    return 0;
}

static bool is_sampling(const Session *session, uint64_t lanes, uint64_t time_ns) {
    return (lanes >> session->lane & 1) && time_ns >= session->start_ns && time_ns < session->end_ns;
}

static void find_takers(Pipeline *pipeline, const Process *process, const Record *record) {
    pipeline->takers.n = 0;
    LIST_FOREACH(Session, session, &pipeline->sessions->running, running_link)
        if (is_sampling(session, UINT64_C(1) << record->sample.lane, record->time_ns) &&
            target_matches(&session->target, process, record) && VEC_PUSH(&pipeline->takers, session) < 0)
            session->n_lost++;
}

/* At once, since the model may have forgotten some by the time that a waiting sample is counted. */
static size_t find_ancestors(Pipeline *pipeline, const Process *process) {
    size_t n = 0;

    for (; n < TAP_ANCESTORS_MAX && process && process->parent_pid;
         process = model_parent(pipeline->sessions->model, process))
        pipeline->ancestors[n++] = process->parent_pid;
    return n;
}

static void apply_sample(Pipeline *pipeline, const Record *record) {
    const Sample *sample = &record->sample;
    Process *process =
        model_get(pipeline->sessions->model, record->pid, sample->process_start_ns, record->time_ns);

    if (!process) {
        pipeline->losses[LOSS_NO_MEMORY]++;
        return;
    }
    if (sample->identity.flags & IDENTITY_KNOWN)
        process->identity = sample->identity;
    process->entered |= sample->n_kernel_frames == 0;

    bool is_tapped = pipeline->tap && pipeline->tap->lanes >> sample->lane & 1;
    find_takers(pipeline, process, record);
    if (pipeline->takers.n == 0 && !is_tapped)
        return;

    Passage passage = {
        .pipeline = pipeline,
        .sighting = {process, record->tid, process->n_execs, record->time_ns},
        .cpu = record->cpu,
        .sample = *sample,
        .space = address_space_ref(process->space),
        .needs_scan = !process->complete && sample->user_state == USER_STATE_NATIVE,
        .needs_identity = !(sample->identity.flags & IDENTITY_KNOWN),
        .in_exec = !process->entered,
        .takers = pipeline->takers.items,
        .n_takers = pipeline->takers.n,
        .is_tapped = is_tapped,
        .ancestors = pipeline->ancestors,
        .n_ancestors = is_tapped ? find_ancestors(pipeline, process) : 0,
        .waiter.wake = on_woken,
    };
    text_copy(passage.process_comm, COMM_SIZE, process->comm);
    if (!*sample->comm)
        text_copy(passage.sample.comm, COMM_SIZE, process_thread_comm(process, record->tid));

    if (!advance(&passage) && make_wait(&passage) < 0) {
        passage.hurried = true;
        advance(&passage);
    }
    address_space_unref(passage.space);
}

void pipeline_apply(Pipeline *pipeline, const Record *record) {
    bool throttled = record->type == RECORD_THROTTLE;

    if (record->type == RECORD_SAMPLE) {
        apply_sample(pipeline, record);
        return;
    }

    /* Whose samples they were is not known, so every session that may have lost one is told. */
    pipeline->last_loss_ns = monotonic_ns();
    pipeline->losses[throttled ? LOSS_THROTTLED : LOSS_RING_FULL] += record->loss.n;
    LIST_FOREACH(Session, session, &pipeline->sessions->running, running_link)
        if (record->loss.lanes >> session->lane & 1)
            *(throttled ? &session->n_throttled : &session->n_lost) += record->loss.n;
    if (pipeline->tap && record->loss.lanes & pipeline->tap->lanes)
        *(throttled ? &pipeline->tap->n_throttled : &pipeline->tap->n_lost) += record->loss.n;
}

bool pipeline_owes_tap(const Pipeline *pipeline, uint64_t time_ns) {
    LIST_FOREACH(Passage, copy, &pipeline->waiting, link)
        if (copy->is_tapped)
            return copy->sighting.time_ns <= time_ns;
    return false;
}

void pipeline_deinit(Pipeline *pipeline) {
    LIST_FOREACH(Passage, copy, &pipeline->waiting, link)
        copy_free(copy);
    quota_deinit(&pipeline->waiting_bytes);
    vec_deinit(&pipeline->takers);
}
