/* version-1.sql stands for the stores that users have: it never changes, and must always give version-1.txt.
 */
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "daemon/recorder/policy.h"
#include "daemon/recorder/query.h"
#include "daemon/recorder/writer.h"
#include "tests/unit/recorder/shares.h"

#define SLICE_US UINT64_C(10000)
#define ALICE 1000
#define BOB 1001
#define CAROL 1002

static char directory[] = "/tmp/profd-storage.XXXXXX";
static Storage storage;
static Grant carol_sees_alice = {.holder = CAROL, .uid = ALICE};
static const Config config = {.admin_gid = ID_NONE, .rules = {&carol_sees_alice, 1, 1}};

static void set_up(void) {
    cr_redirect_stderr();
    cr_assert(mkdtemp(directory));
    storage = (Storage){.directory = directory, .limits = {INT64_MAX / 2, 256 * MIB}};
}

static void tear_down(void) {
    storage_deinit(&storage);
    (void)directory_remove(directory);
}

TestSuite(storage, .init = set_up, .fini = tear_down);

/* Slices are numbered from this boot's start. Returns the number of samples. */
static uint64_t store(unsigned number, uint32_t account, size_t n_stacks, bool ends_slice) {
    _cleanup_(batch_deinit) Batch batch = {number * SLICE_US, SLICE_US, ends_slice, .n_lost = number % 2,
                                           .conditions = {19, 2, "bpf", {}}};

    policy_encode(&config, &batch.conditions.policy);
    cr_assert_eq(VEC_PUSH(&batch.shares, share_make(account, number, n_stacks)), 0);
    cr_assert_eq(writer_store(&storage, &batch), 0);
    return profile_totals(batch.shares.items[0].profile).samples;
}

DEFINE_CLEANUP(Query *, query_free);

static Query *ask(Query *query, uint32_t uid, size_t memory_bytes) {
    _cleanup_(viewer_unrefp) Viewer *viewer = NULL;
    int r;

    cr_assert(query && viewer_new(&viewer) == 0);
    viewer->uid = viewer->gid = viewer->account = uid;
    cr_assert_eq(reader_init(&query->reader, viewer, &config), 0);
    query->until_us = INT64_MAX;
    query->last_slice = INT64_MAX;
    query->memory_bytes = memory_bytes;
    while ((r = query_step(query, &storage)) > 0)
        continue;
    cr_assert_eq(r, 0, "%s", query->refusal.message);
    return query;
}

static uint64_t samples_of(const Profile *profile, uint32_t uid) {
    uint64_t n = 0;

    VEC_FOREACH(stack, &profile->stacks)
        if (profile->processes.items[profile->threads.items[stack->thread].process].uid == uid)
            n += stack->count;
    return n;
}

static void describe_answer(Buffer *text, uint32_t uid) {
    _cleanup_(query_freep) Query *query = ask(query_new_recall(), uid, MIB);
    const Profile *profile = query->profile;
    const ProfileInfo *info = &profile->info;

    buffer_printf(text, "uid %u: %" PRIu64 "+%" PRIu64 ", %u Hz, %" PRIu64 " lost, %" PRIu64 " withheld\n",
                  uid, info->start_us, info->duration_us, info->frequency, info->lost, info->withheld);
    VEC_FOREACH(gap, &profile->gaps)
        buffer_printf(text, "%s %" PRIu64 "+%" PRIu64 "\n", gap_cause_names[gap->cause], gap->start_us,
                      gap->duration_us);
    VEC_FOREACH(note, &profile->notes)
        buffer_printf(text, "%s\n", profile_string(profile, note->text));
    VEC_FOREACH(stack, &profile->stacks) {
        const ProfileThread *thread = &profile->threads.items[stack->thread];
        const ProfileProcess *process = &profile->processes.items[thread->process];

        buffer_printf(text, "%" PRIu64 " %s %u %u/%u %s %s %s %s", stack->count,
                      truncation_names[stack->truncation], process->uid, process->pid, thread->tid,
                      profile_string(profile, process->comm), profile_string(profile, thread->comm),
                      profile_string(profile, process->unit), profile_string(profile, process->cgroup));
        describe_node(text, profile, stack->node);
        buffer_put_char(text, '\n');
    }
}

Test(storage, version_1_opens_whole_and_can_be_added_to) {
    _cleanup_(buffer_deinit) Buffer sql = {}, path = {}, expected = {}, got = {};
    sqlite3 *handle;

    cr_assert_eq(file_read(AT_FDCWD, RECORDER_FIXTURES "/version-1.sql", MIB, &sql), 0);
    cr_assert_eq(file_read(AT_FDCWD, RECORDER_FIXTURES "/version-1.txt", MIB, &expected), 0);
    buffer_printf(&path, "%s/history.db", directory);
    cr_assert_eq(sqlite3_open(buffer_text(&path), &handle), SQLITE_OK);
    cr_assert_eq(sqlite3_exec(handle, buffer_text(&sql), NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(handle);

    describe_answer(&got, 0);
    describe_answer(&got, CAROL);
    cr_assert_str_eq(buffer_text(&got), buffer_text(&expected));

    uint64_t n_added = store(1, CAROL, 5, true);
    _cleanup_(query_freep) Query *query = ask(query_new_recall(), 0, MIB);
    cr_expect_eq(samples_of(query->profile, CAROL), n_added);
    cr_expect_gt(samples_of(query->profile, ALICE), 0);
}

Test(storage, batches_of_one_slice_are_listed_as_one_when_it_has_ended) {
    store(1, ALICE, 1, true);
    store(2, ALICE, 1, false);
    _cleanup_(query_freep) Query *before = ask(query_new_listing(), BOB, MIB);
    store(3, ALICE, 1, true);
    _cleanup_(query_freep) Query *after = ask(query_new_listing(), BOB, MIB);

    cr_expect_eq(json_length(json_get(before->reply, "slices")), 1);
    cr_assert_eq(json_length(json_get(after->reply, "slices")), 2);
    cr_expect_eq(json_get_u64(json_object_array_get_idx(json_get(after->reply, "slices"), 0), "duration_us"),
                 2 * SLICE_US);
}

Test(storage, user_who_holds_most_loses_the_oldest_and_others_nothing) {
    storage.limits.max_bytes = 256 * KIB;

    uint64_t n_alice = store(0, ALICE, 20, true), n_bob = 0;
    for (unsigned i = 1; i < 300; i++) {
        n_bob += store(i, BOB, 100, true);
        storage_measure(&storage);
        cr_assert_leq(storage.status.size_bytes, storage.limits.max_bytes, "after slice %u", i);
    }

    _cleanup_(query_freep) Query *root = ask(query_new_recall(), 0, 16 * MIB),
                                 *alice = ask(query_new_recall(), ALICE, MIB);
    cr_expect_eq(samples_of(root->profile, ALICE), n_alice);
    cr_expect(samples_of(root->profile, BOB) > 0 && samples_of(root->profile, BOB) < n_bob / 2);
    cr_assert_eq(root->profile->gaps.n, 1);
    cr_expect(root->profile->gaps.items[0].cause == GAP_DROPPED &&
              root->profile->gaps.items[0].start_us == root->profile->info.start_us);
    cr_expect_eq(alice->profile->gaps.n, 0);
}

Test(storage, answer_past_its_memory_limit_is_coarser_but_loses_no_sample) {
    uint64_t n_samples = 0;

    for (unsigned i = 0; i < 20; i++)
        n_samples += store(i, ALICE, 500, true);

    _cleanup_(query_freep) Query *query = ask(query_new_recall(), 0, 64 * KIB);
    ProfileTotals totals = profile_totals(query->profile);
    cr_expect_eq(totals.samples, n_samples);
    cr_expect_gt(totals.by_truncation[TRUNCATION_MEMORY], n_samples / 2);
    cr_expect_lt(profile_size_bytes(query->profile), 128 * KIB);
}
