#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/recorder/storage.h"

#define APPLICATION_ID 0x70726664 /* "prfd" */
/* In SQLite's header. */
#define HEADER_BYTES 100
#define HEADER_FORMAT_OFFSET 18
#define HEADER_FORMAT_MAX 2
#define HEADER_VERSION_OFFSET 60
#define HEADER_APPLICATION_OFFSET 68
#define CACHE_KIB 256
#define LOG_MAX_BYTES MIB
#define LOG_INDEX_BYTES (32 * KIB)
#define DISK_RESERVE_MAX_BYTES (8 * MIB)

static const char *const suffixes[] = {"-wal", "-shm", ""};

/* profd-history(5) explains it. */
static const char schema[] =
    "CREATE TABLE store (id TEXT);"
    "CREATE TABLE boots (id INTEGER PRIMARY KEY, boot_id TEXT, kernel TEXT, base_us INTEGER, epoch_us "
    "INTEGER);"
    "CREATE TABLE runs (id INTEGER PRIMARY KEY, boot INTEGER, sampler TEXT, frequency INTEGER, cpus INTEGER,"
    " policy BLOB);"
    "CREATE TABLE slices (id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER, start_us INTEGER,"
    " duration_us INTEGER, lost INTEGER, throttled INTEGER);"
    "CREATE TABLE volumes (id INTEGER PRIMARY KEY AUTOINCREMENT, account INTEGER, first_slice INTEGER,"
    " last_slice INTEGER, bytes INTEGER);"
    "CREATE TABLE pieces (id INTEGER PRIMARY KEY, slice INTEGER, subjects BLOB, counts BLOB, names BLOB);"
    "CREATE TABLE drops (account INTEGER PRIMARY KEY, last_slice INTEGER);"
    "INSERT INTO store VALUES (lower(hex(randomblob(16))));";

typedef struct Path {
    char text[PATH_MAX];
} Path;

static Path path_of(const char *directory, const char *infix, const char *suffix) {
    Path path;

    snprintf(path.text, sizeof(path.text), "%s/history%s.db%s", directory, infix, suffix);
    return path;
}

bool storage_exists(const char *directory) {
    return access(path_of(directory, "", "").text, F_OK) == 0;
}

void storage_close_volume(Storage *storage, uint32_t account) {
    _cleanup_(freep) OpenVolume *open = idmap_remove(&storage->open_volumes, account);

    if (open)
        volume_deinit(&open->volume);
}

void storage_close_volumes(Storage *storage) {
    IDMAP_FOREACH(OpenVolume, open, &storage->open_volumes) {
        volume_deinit(&open->volume);
        free(open);
    }
    idmap_deinit(&storage->open_volumes);
}

static void close_store(Storage *storage, bool checkpoint) {
    storage_close_volumes(storage);
    storage->open_slice = 0;
    database_close(&storage->database, checkpoint);
}

void storage_deinit(Storage *storage) {
    close_store(storage, true);
}

static uint64_t boottime_us(void) {
    return clock_ns(CLOCK_BOOTTIME) / NS_PER_US;
}

uint64_t storage_now_us(const Storage *storage) {
    return storage->base_us + boottime_us();
}

int64_t storage_epoch_us(const Storage *storage) {
    return (int64_t)(clock_ns(CLOCK_REALTIME) / NS_PER_US - storage_now_us(storage));
}

/* Only the wall clock knows how long the host was down. Whatever it says, the store's never runs back. */
static void set_clock(Storage *storage) {
    _cleanup_(buffer_deinit) Buffer boot_id = {};
    _cleanup_(rows_deinit) Rows last =
        SQL_SELECT(&storage->database, "SELECT boot_id, base_us, epoch_us, coalesce((SELECT start_us + "
                                       "duration_us FROM slices ORDER BY id DESC LIMIT 1), base_us) "
                                       "FROM boots ORDER BY id DESC LIMIT 1");

    database_fail(&storage->database, file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &boot_id));
    text_copy(storage->boot_id, MIN(sizeof(storage->boot_id), strcspn(buffer_text(&boot_id), "\n") + 1),
              buffer_text(&boot_id));
    storage->base_us = 0;
    if (!rows_next(&last))
        return;

    int64_t by_wall_us = storage_epoch_us(storage) - rows_number(&last, 2), end_us = rows_number(&last, 3);
    if (streq(rows_text(&last, 0), storage->boot_id))
        storage->base_us = (uint64_t)rows_number(&last, 1);
    else
        storage->base_us = (uint64_t)MAX(by_wall_us, end_us);
}

uint64_t storage_log_bytes(const Storage *storage) {
    return MIN(storage->limits.max_bytes / 16, LOG_MAX_BYTES);
}

/* The log passes its size by the transaction that fills it. */
uint64_t storage_room_bytes(const Storage *storage) {
    return storage->limits.max_bytes - 4 * storage_log_bytes(storage) - LOG_INDEX_BYTES;
}

int storage_check_disk(const Storage *storage) {
    struct statvfs disk;

    if (statvfs(storage->directory, &disk) < 0)
        return -errno;
    return disk.f_bavail * disk.f_frsize < MIN(disk.f_blocks * disk.f_frsize / 32, DISK_RESERVE_MAX_BYTES)
               ? -ENOSPC
               : 0;
}

uint64_t storage_file_bytes(const Storage *storage, const char *suffix) {
    struct stat status;

    return stat(path_of(storage->directory, "", suffix).text, &status) == 0 ? (uint64_t)status.st_size : 0;
}

void storage_measure(Storage *storage) {
    storage->status.size_bytes = storage->status.oldest_us = 0;
    ARRAY_FOREACH(suffix, suffixes)
        storage->status.size_bytes += storage_file_bytes(storage, *suffix);
    if (!storage->database.handle)
        return;

    int64_t oldest_us = SQL_RUN(&storage->database,
                                "SELECT start_us + iif(boot_id = ?, ?, epoch_us) FROM slices JOIN runs ON "
                                "runs.id = run JOIN boots ON boots.id = boot ORDER BY slices.id LIMIT 1",
                                TEXT(storage->boot_id), NUMBER(storage_epoch_us(storage)));
    storage->status.oldest_us = (uint64_t)MAX(oldest_us, 0);
    (void)storage_settle(storage);
}

void storage_report(Storage *storage, int error) {
    char text[STORAGE_PROBLEM_SIZE] = "";

    if (error == -EPROTO)
        snprintf(text, sizeof(text),
                 "The recorder is paused: %s/history.db is from a newer release of profd, and is left "
                 "untouched. Upgrade profd, or move the file away and restart it.",
                 storage->directory);
    else if (error == -ENOSPC || error == -EDQUOT)
        snprintf(text, sizeof(text),
                 "The recorder is paused: the disk that holds %s is full. It goes on when there is room.",
                 storage->directory);
    else if (error < 0)
        snprintf(text, sizeof(text),
                 "The recorder is paused: it cannot use %s/history.db: %s. It keeps trying.",
                 storage->directory, strerror(-error));

    if (streq(text, storage->status.obstacle))
        return;
    if (*text)
        log_warning("%s", text);
    else
        log_info("The recorder goes on.");
    memcpy(storage->status.obstacle, text, sizeof(text));
}

/* The database goes last: without it, SQLite would throw its log away. */
static int set_aside(Storage *storage) {
    char infix[48];

    close_store(storage, false);
    for (uint64_t number = clock_ns(CLOCK_REALTIME) / NS_PER_SEC;; number++) {
        snprintf(infix, sizeof(infix), ".corrupt-%" PRIu64, number);
        if (access(path_of(storage->directory, infix, "").text, F_OK) < 0)
            break;
    }
    ARRAY_FOREACH(suffix, suffixes)
        if (rename(path_of(storage->directory, "", *suffix).text,
                   path_of(storage->directory, infix, *suffix).text) < 0 &&
            errno != ENOENT)
            return -errno;

    snprintf(
        storage->status.set_aside, sizeof(storage->status.set_aside),
        "The recorder's store was corrupt. It is set aside as %s/history%s.db, and the history starts anew.",
        storage->directory, infix);
    log_warning("%s", storage->status.set_aside);
    return 0;
}

int storage_settle(Storage *storage) {
    int error = database_recover(&storage->database);

    if (error == -EBADMSG)
        (void)set_aside(storage);
    return error;
}

static uint32_t header_number(const uint8_t *at) {
    Cursor bytes = cursor_of(at, sizeof(uint32_t));

    return be32toh(cursor_u32(&bytes));
}

/* Before SQLite has the file, since even reading makes files beside it. Also makes it, for root's eyes only.
 * SQLite would overwrite a file of one byte, delete the log of an empty one, and take an unknown format for
 * read-only. */
static int check_header(const Storage *storage, const char *path) {
    bool had_log = storage_exists(storage->directory) && storage_file_bytes(storage, "-wal") > 0;
    _cleanup_(closep) int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
    uint8_t header[HEADER_BYTES];

    ssize_t size = fd < 0 ? -1 : read(fd, header, sizeof(header));
    if (size < 0)
        return -errno;
    if (size < HEADER_BYTES)
        return size > 0 || had_log ? -EBADMSG : 0;
    if (header_number(header + HEADER_APPLICATION_OFFSET) == APPLICATION_ID &&
        header_number(header + HEADER_VERSION_OFFSET) > STORAGE_VERSION)
        return -EPROTO;
    return header[HEADER_FORMAT_OFFSET] > HEADER_FORMAT_MAX ? -EBADMSG : 0;
}

static void check_contents(Storage *storage) {
    Database *database = &storage->database;
    int64_t version = SQL_RUN(database, "PRAGMA user_version");

    if (version == 0 && SQL_RUN(database, "SELECT count(*) FROM sqlite_schema") == 0)
        database_script(database,
                        "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN; %s"
                        "PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT; "
                        "PRAGMA wal_checkpoint(TRUNCATE)",
                        schema, APPLICATION_ID, STORAGE_VERSION);
    else if (version > STORAGE_VERSION)
        database_fail(database, -EPROTO);
    else if (version != STORAGE_VERSION || SQL_RUN(database, "PRAGMA application_id") != APPLICATION_ID ||
             !SQL_RUN(database, "SELECT quick_check = 'ok' FROM pragma_quick_check(1)"))
        database_fail(database, -EBADMSG);

    _cleanup_(rows_deinit) Rows store = SQL_SELECT(database, "SELECT id FROM store");
    if (rows_next(&store))
        text_copy(storage->id, sizeof(storage->id), rows_text(&store, 0));
    else
        database_fail(database, -EBADMSG);
}

/* With an exclusive lock SQLite needs no file for the log's index, so the history can be read on a full disk.
 * Otherwise operators may look into the store while it is in use. */
static int try_open(Storage *storage) {
    Path path = path_of(storage->directory, "", "");
    Database *database = &storage->database;

    int r = check_header(storage, path.text);
    if (r < 0)
        return r;

    (void)database_open(database, path.text);
    database_script(database,
                    "PRAGMA locking_mode = %s; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; "
                    "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -%d",
                    storage_check_disk(storage) == -ENOSPC ? "EXCLUSIVE" : "NORMAL", CACHE_KIB);
    check_contents(storage);
    set_clock(storage);

    r = database->error;
    if (r < 0)
        close_store(storage, false);
    return r;
}

int storage_open(Storage *storage) {
    if (storage->database.handle && !database_has_moved(&storage->database))
        return 0;
    close_store(storage, false);

    int r = storage->is_newer ? -EPROTO : try_open(storage);
    if (r == -EBADMSG && (r = set_aside(storage)) >= 0)
        r = try_open(storage);
    storage->is_newer = r == -EPROTO;
    if (r < 0)
        storage_report(storage, r);
    return r;
}
