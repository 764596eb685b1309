#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/text.h"
#include "daemon/session/vault.h"
#include "proto/varlink.h"

#define VAULT_VERSION 1
#define SAVED_MAX_BYTES (1024 * MIB)
#define ID_DIGITS 20
/* IDs count seconds from the start of 2026, so that they tell nothing of other users' sessions. */
#define ID_EPOCH_SEC 1767225600

static const char *path_of(const Vault *vault, const char *name, Buffer *path) {
    buffer_printf(path, "%s/%s", vault->directory, name);
    return buffer_text(path);
}

int vault_init(Vault *vault, const char *state_dir) {
    _cleanup_(buffer_deinit) Buffer path = {};
    char digits[ID_DIGITS + 1] = {};

    *vault = (Vault){.id_fd = -1};
    if (asprintf(&vault->directory, "%s/sessions", state_dir) < 0) {
        vault->directory = NULL;
        return log_oom();
    }

    /* The socket may lie in the state directory too. */
    int r = directory_make(state_dir, 0755);
    if (r >= 0)
        r = directory_make(vault->directory, 0700);
    if (r >= 0 &&
        (vault->id_fd = open(path_of(vault, "last-id", &path), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        r = -errno;
    if (r < 0)
        return log_error_errno(r, "Cannot write to %s: %m. Choose another --state-dir.", state_dir);

    if (flock(vault->id_fd, LOCK_EX | LOCK_NB) < 0) {
        log_warning("Another daemon uses %s, so this one's sessions will not survive a restart.", state_dir);
        vault_deinit(vault);
    } else if (pread(vault->id_fd, digits, ID_DIGITS, 0) > 0)
        (void)parse_u64(digits, 0, INT64_MAX, &vault->last_id);
    return 0;
}

void vault_deinit(Vault *vault) {
    free(TAKE_PTR(vault->directory));
    closep(&vault->id_fd);
}

uint64_t vault_next_id(Vault *vault) {
    uint64_t now_sec = clock_ns(CLOCK_REALTIME) / NS_PER_SEC;
    char digits[ID_DIGITS + 1];

    /* The write only has to reach the page cache: by the time that a crashed host is back, the clock has
     * moved on. */
    vault->last_id = MAX(vault->last_id + 1, now_sec - MIN(now_sec, ID_EPOCH_SEC));
    snprintf(digits, sizeof(digits), "%0*" PRIu64, ID_DIGITS, vault->last_id);
    if (vault->id_fd >= 0 && pwrite(vault->id_fd, digits, ID_DIGITS, 0) < 0)
        log_full(LOG_DEBUG, errno, "Cannot store the last session ID, relying on the clock: %m");
    return vault->last_id;
}

static json_object *header_of(const Session *session) {
    json_object *header = session_to_json(session), *groups = json_object_new_array();
    const Viewer *viewer = session->viewer;

    VEC_FOREACH(gid, &viewer->groups)
        json_append(&groups, json_object_new_int64(*gid));
    json_set_u64(&header, "version", VAULT_VERSION);
    json_set_u64(&header, "gid", viewer->gid);
    json_set(&header, "groups", groups);
    json_set_u64(&header, "account", viewer->account);
    json_set_u64(&header, "pid_ns", viewer->pid_ns);
    json_set_u64(&header, "user_ns", viewer->user_ns);
    return header;
}

void vault_save(const Vault *vault, Session *session) {
    _cleanup_(buffer_deinit) Buffer path = {}, bytes = {};

    if (!vault->directory || session->saved)
        return;

    _cleanup_(json_object_putp) json_object *header = header_of(session);
    int r = session->frozen.size ? varlink_put_message(&bytes, header) : -ENOMEM;
    buffer_put(&bytes, session->frozen.bytes, session->frozen.size);
    if (r >= 0)
        r = bytes.failed
                ? -ENOMEM
                : file_replace(path_of(vault, session->id, &path), 0600, true, bytes.bytes, bytes.size);
    if (r < 0)
        log_warning_errno(r, "Cannot save session %s, so its profile is lost: %m", session->id);
    session->saved = r >= 0;
}

void vault_remove(const Vault *vault, const Session *session) {
    _cleanup_(buffer_deinit) Buffer path = {};

    if (session->saved)
        unlink(path_of(vault, session->id, &path));
}

static int viewer_from_header(json_object *header, Viewer **ret) {
    _cleanup_(viewer_unrefp) Viewer *viewer = NULL;
    json_object *groups = json_get(header, "groups");

    if (viewer_new(&viewer) < 0)
        return -ENOMEM;
    viewer->uid = (uint32_t)json_get_u64(header, "uid");
    viewer->gid = (uint32_t)json_get_u64(header, "gid");
    viewer->account = (uint32_t)json_get_u64(header, "account");
    viewer->pid_ns = (uint32_t)json_get_u64(header, "pid_ns");
    viewer->user_ns = (uint32_t)json_get_u64(header, "user_ns");
    for (size_t i = 0; i < json_length(groups); i++)
        if (VEC_PUSH(&viewer->groups, (uint32_t)json_object_get_int64(json_object_array_get_idx(groups, i))) <
            0)
            return -ENOMEM;

    /* Nothing has kept those numbers from passing to another container, and the roots of all have one uid. */
    if (viewer->uid == 0 && (viewer->pid_ns || viewer->user_ns))
        viewer->pid_ns = ID_NONE;
    *ret = TAKE_PTR(viewer);
    return 0;
}

static int session_from_file(const char *id, Cursor file, Session **ret) {
    _cleanup_(json_object_putp) json_object *header = NULL;
    _cleanup_(viewer_unrefp) Viewer *viewer = NULL;
    _cleanup_(session_unrefp) Session *session = NULL;
    const char *text = cursor_string(&file);
    JsonError error;

    if (json_parse(text, strlen(text), &header, &error) < 0 || !file.left || file.at[file.left - 1] ||
        !json_get(header, "uid"))
        return -EBADMSG;
    if (json_get_u64(header, "version") != VAULT_VERSION)
        return -EPROTONOSUPPORT;
    if (viewer_from_header(header, &viewer) < 0 || session_new(viewer, &session) < 0)
        return -ENOMEM;

    text_copy(session->id, sizeof(session->id), id);
    text_copy(session->name, sizeof(session->name), json_get_string(header, "name"));
    text_copy(session->description, sizeof(session->description), json_get_string(header, "target"));
    session->ended = "it was kept across a restart of profd";
    int event = event_from_name(json_get_string(header, "event"));
    session->event = event < 0 ? EVENT_CPU_CLOCK : (Event)event;
    session->frequency = (uint32_t)json_get_u64(header, "frequency");
    session->start_realtime_ns = json_get_u64(header, "start_us") * NS_PER_US;
    session->end_ns = json_get_u64(header, "duration_us") * NS_PER_US;
    session->n_lost = json_get_u64(header, "lost");
    session->n_frozen_samples = json_get_u64(header, "samples");
    session->n_frozen_truncated = json_get_u64(header, "truncated");
    session->saved = true;
    buffer_put(&session->frozen, file.at, file.left);
    if (session->frozen.failed)
        return -ENOMEM;
    *ret = TAKE_PTR(session);
    return 0;
}

static int compare_starts(const void *a, const void *b) {
    return COMPARE((*(Session *const *)a)->start_realtime_ns, (*(Session *const *)b)->start_realtime_ns);
}

void vault_load(const Vault *vault, SessionVec *sessions) {
    _cleanup_(closedirp) DIR *directory = vault->directory ? opendir(vault->directory) : NULL;

    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        _cleanup_(buffer_deinit) Buffer bytes = {};
        Session *session = NULL;
        uint64_t id;

        if (parse_u64(entry->d_name, 1, INT64_MAX, &id) < 0)
            continue;

        int r = file_read(dirfd(directory), entry->d_name, SAVED_MAX_BYTES, &bytes);
        if (r >= 0)
            r = session_from_file(entry->d_name, cursor_of(bytes.bytes, bytes.size), &session);
        if (r >= 0 && (r = VEC_PUSH(sessions, session)) < 0)
            session_unref(session);
        if (r < 0)
            log_warning_errno(r, "Cannot read the saved session %s/%s, leaving it there: %m",
                              vault->directory, entry->d_name);
    }
    VEC_SORT(sessions, compare_starts);
}
