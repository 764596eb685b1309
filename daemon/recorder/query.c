#include "daemon/recorder/query.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/recorder/policy.h"

/* A slice ends a moment after the round time at which it should, and does not count for that moment. */
#define OVERLAP_MIN_PART 20
/* A user chooses both its subjects and the target that they are matched with, and so what a volume costs. */
#define STEP_NS (20 * NS_PER_MS)
#define VOLUME_NOTES_MAX 256

/* What has been found of one subject. It holds for one run. */
typedef struct Standing {
    const Run *run;
    Finding finding;
    uint32_t memo;
} Standing;

static void leave_volume(Query *query) {
    query->next_piece = 0;
    volume_deinit(&query->volume);
    vec_deinit(&query->notes);
    vec_deinit(&query->standings);
}

void query_free(Query *query) {
    if (!query)
        return;
    reader_deinit(&query->reader);
    profile_free(query->profile);
    json_object_put(query->reply);
    VEC_FOREACH(run, &query->runs)
        config_deinit(&run->policy);
    vec_deinit(&query->runs);
    vec_deinit(&query->slices);
    vec_deinit(&query->volumes);
    leave_volume(query);
    query->kind->free(query);
}

/* For rows that begin with their ID. */
static int compare_ids(const void *a, const void *b) {
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static int read_runs(Query *query) {
    Storage *storage = query->storage;
    int64_t epoch_us = storage_epoch_us(storage);
    _cleanup_(rows_deinit) Rows rows =
        SQL_SELECT(&storage->database, "SELECT runs.id, boot_id, epoch_us, frequency, cpus, sampler, kernel, "
                                       "policy FROM runs JOIN boots ON boots.id = boot ORDER BY runs.id");

    while (rows_next(&rows)) {
        Run run = {.id = rows_number(&rows, 0), .in_this_boot = streq(rows_text(&rows, 1), storage->boot_id)};

        /* A slice has the same time in every query, until the wall clock is set. */
        run.epoch_us = rows_number(&rows, 2);
        if (run.in_this_boot && llabs(epoch_us - run.epoch_us) > CLOCK_STEP_MIN_US)
            run.epoch_us = epoch_us;
        run.frequency = (uint32_t)rows_number(&rows, 3);
        run.n_cpus = (uint32_t)rows_number(&rows, 4);
        text_copy(run.sampler, sizeof(run.sampler), rows_text(&rows, 5));
        text_copy(run.kernel, sizeof(run.kernel), rows_text(&rows, 6));

        int r = run.frequency ? VEC_RESERVE(&query->runs, 1) : -EBADMSG;
        if (r < 0 || (r = policy_decode(rows_blob(&rows, 7), &run.policy)) < 0)
            return r;
        query->runs.items[query->runs.n++] = run;
    }
    return 0;
}

static bool is_in_span(const Query *query, const Slice *slice) {
    uint64_t from_us = MAX(slice->start_us, query->since_us),
             to_us = MIN(slice->start_us + slice->duration_us, query->until_us);

    return to_us > from_us &&
           to_us - from_us > MIN(slice->duration_us, query->until_us - query->since_us) / OVERLAP_MIN_PART;
}

static int read_slices(Query *query) {
    Storage *storage = query->storage;
    _cleanup_(rows_deinit) Rows rows =
        SQL_SELECT(&storage->database,
                   "SELECT id, run, start_us, duration_us, lost, throttled FROM slices WHERE id BETWEEN ? "
                   "AND ? AND id != ? "
                   "AND start_us + duration_us > ? ORDER BY id",
                   NUMBER(query->first_slice), NUMBER(query->last_slice),
                   NUMBER(query->finished_only ? storage->open_slice : 0),
                   NUMBER(storage_now_us(storage) - storage->limits.retention_us));

    while (rows_next(&rows)) {
        const Run *run = VEC_SEARCH(&query->runs, &(int64_t){rows_number(&rows, 1)}, compare_ids);
        if (!run)
            return -EBADMSG;

        Slice slice = {rows_number(&rows, 0),
                       run,
                       (uint64_t)rows_number(&rows, 2) + (uint64_t)run->epoch_us,
                       (uint64_t)rows_number(&rows, 3),
                       (uint64_t)rows_number(&rows, 4),
                       (uint64_t)rows_number(&rows, 5)};
        if (is_in_span(query, &slice) && VEC_PUSH(&query->slices, slice) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int64_t last_slice(const Query *query) {
    return query->slices.items[query->slices.n - 1].id;
}

static int find_volumes(Query *query) {
    if (!query->slices.n)
        return refuse(
            &query->refusal, "NoHistory", "%s",
            *query->storage->status.obstacle
                ? query->storage->status.obstacle
                : "The recorder has nothing of that time. 'profctl status' shows how far back it goes.");

    _cleanup_(rows_deinit) Rows rows =
        SQL_SELECT(&query->storage->database,
                   "SELECT id FROM volumes WHERE last_slice >= ? AND first_slice <= ? ORDER BY id",
                   NUMBER(query->slices.items[0].id), NUMBER(last_slice(query)));
    while (rows_next(&rows))
        if (VEC_PUSH(&query->volumes, (uint64_t)rows_number(&rows, 0)) < 0)
            return -ENOMEM;
    return 0;
}

static int begin(Query *query) {
    text_copy(query->store_id, sizeof(query->store_id), query->storage->id);

    int r = read_runs(query);
    if (r >= 0)
        r = read_slices(query);
    if (r < 0 || !query->kind->count)
        return r;
    r = find_volumes(query);
    return r < 0 ? r : query->kind->begin(query);
}

static int take_count(Query *query, const Slice *slice, const Count *count) {
    const Subjects *subjects = &query->volume.subjects;
    const U32Vec *cpus = &query->reader.target.cpus;
    Standing *standing = &query->standings.items[count->subject];
    Hit hit = {slice, &subjects->rows.items[count->subject], *count, &standing->memo};

    if (standing->run != slice->run) {
        standing->run = slice->run;
        standing->finding = reader_judge(&query->reader, &slice->run->policy, slice->run->in_this_boot,
                                         subjects, hit.subject);
    }
    if (cpus->n && !u32_vec_contains(cpus, count->cpu))
        return 0;
    query->n_withheld += standing->finding == FINDING_WITHHELD ? count->n : 0;
    if (standing->finding != FINDING_SHOWN)
        return 0;
    query->n_hits++;
    return query->kind->count(query, &hit);
}

static int read_counts(Query *query, const Slice *slice, Cursor bytes) {
    uint64_t n_hits_before = query->n_hits;
    ProfileString note;
    Counts counts;
    Count count;

    while (query->standings.n < query->volume.subjects.rows.n)
        if (VEC_PUSH(&query->standings, (Standing){}) < 0)
            return -ENOMEM;

    int r = counts_init(&counts, bytes);
    while (r >= 0 && (r = counts_next(&counts, &query->volume, &count)) > 0)
        r = take_count(query, slice, &count);
    while (r >= 0 && query->n_hits > n_hits_before && query->notes.n < VOLUME_NOTES_MAX &&
           (r = counts_next_note(&counts, &note)) > 0)
        r = u32_vec_contains(&query->notes, note) ? 0 : VEC_PUSH(&query->notes, note);
    return r;
}

#define FROM_PIECES " FROM pieces WHERE id BETWEEN ? AND ? ORDER BY id"

int query_need_names(Query *query) {
    if (query->volume.names)
        return 0;

    _cleanup_(rows_deinit) Rows rows =
        SQL_SELECT(&query->storage->database, "SELECT slice, names" FROM_PIECES, NUMBER(query->first_piece),
                   NUMBER(query->last_piece));
    int r = 0;
    while (r >= 0 && rows_next(&rows) && rows_number(&rows, 0) <= last_slice(query))
        r = volume_read_names(&query->volume, rows_blob(&rows, 1));
    return r < 0 ? r : query->volume.names ? query->storage->database.error : -EBADMSG;
}

/* Pieces that are added from now on are left out: they need names that may have been read by then. */
static void enter_volume(Query *query) {
    query->first_piece = query->next_piece = query->volumes.items[--query->volumes.n] << PIECE_BITS;
    query->last_piece =
        (uint64_t)SQL_RUN(&query->storage->database, "SELECT max(id) FROM pieces WHERE id BETWEEN ? AND ?",
                          NUMBER(query->first_piece), NUMBER(query->first_piece + (1U << PIECE_BITS) - 1));
}

/* Returns 1 if its time ran out. A volume that has been dropped meanwhile just ends. */
static int read_pieces(Query *query) {
    uint64_t deadline_ns = monotonic_ns() + STEP_NS;
    _cleanup_(rows_deinit) Rows rows =
        SQL_SELECT(&query->storage->database, "SELECT slice, subjects, counts, id" FROM_PIECES,
                   NUMBER(query->next_piece), NUMBER(query->last_piece));
    int r = 0;

    while (r >= 0 && rows_next(&rows) && rows_number(&rows, 0) <= last_slice(query)) {
        const Slice *slice = VEC_SEARCH(&query->slices, &(int64_t){rows_number(&rows, 0)}, compare_ids);

        query->next_piece = (uint64_t)rows_number(&rows, 3) + 1;
        r = volume_read_subjects(&query->volume, rows_blob(&rows, 1));
        if (r >= 0 && slice)
            r = read_counts(query, slice, rows_blob(&rows, 2));
        if (r >= 0 && monotonic_ns() >= deadline_ns)
            return 1;
    }
    return MIN(r, 0);
}

static int read_volume(Query *query) {
    if (!query->next_piece)
        enter_volume(query);

    int r = read_pieces(query);
    if (r != 0)
        return r;
    if (query->kind->end_volume)
        r = query->kind->end_volume(query);
    leave_volume(query);
    return r;
}

static bool has_more_to_read(const Query *query) {
    return query->next_piece || query->volumes.n;
}

/* Last, since a volume may also have been dropped between two steps. */
static int end(Query *query) {
    Database *database = &query->storage->database;
    _cleanup_(rows_deinit) Rows drops = SQL_SELECT(database, "SELECT account, last_slice FROM drops");

    while (rows_next(&drops))
        if (reader_may_see_account(&query->reader, (uint32_t)rows_number(&drops, 0)))
            query->last_dropped = MAX(query->last_dropped, rows_number(&drops, 1));
    return database->error ?: query->kind->end(query);
}

static int advance(Query *query) {
    int r = 0;

    if (!*query->store_id)
        r = begin(query);
    else if (!streq(query->store_id, query->storage->id))
        return refuse(&query->refusal, "NoHistory",
                      "The recorder's store was replaced meanwhile. Ask again.");
    if (r >= 0 && has_more_to_read(query))
        r = read_volume(query);
    return r < 0 ? r : has_more_to_read(query) ? 1 : end(query);
}

int query_step(Query *query, Storage *storage) {
    query->storage = storage;
    if (storage_open(storage) < 0)
        return refuse(&query->refusal, "NoHistory", "%s", storage->status.obstacle);

    int r = advance(query);
    if (r == -EBADMSG)
        database_fail(&storage->database, r);
    r = storage_settle(storage) ?: r;
    return r == -EBADMSG && *storage->status.set_aside
               ? refuse(&query->refusal, "NoHistory", "%s", storage->status.set_aside)
               : r;
}
