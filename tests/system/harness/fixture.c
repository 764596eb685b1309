#include "tests/system/harness/fixture.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "base/vec.h"

/* Above the ids of accounts and of subordinate ranges. */
#define FIRST_USER_ID 1000000000U
#define FILE_MAX_BYTES (256 * MIB)

typedef struct Kept {
    void *object;
    void (*release)(void *);
} Kept;

static struct {
    const char *directory;
    VEC(Kept) kept;
    bool passed;
} fixture;

static const char *const user_names[USER_COUNT] = {[ALICE] = "alice", [BOB] = "bob", [ROOT] = "root"};

static void remove_tree(void *path) {
    if (directory_remove(path) < 0)
        fprintf(stderr, "Cannot remove %s: %m\n", (char *)path);
}

void fixture_open(void) {
    if (geteuid() != 0)
        cr_skip_test("Needs root, to start the daemon and to act as other users.");

    /* Not in TMPDIR, which may be closed to the users, or too long for a socket's address. */
    char *directory = text_of("/tmp/profd-test.XXXXXX");

    umask(022);
    CHECK(mkdtemp(directory), "Cannot make a temporary directory: %m");
    fixture.directory = fixture_keep(directory, remove_tree);
    CHECK(chmod(directory, 0755) == 0, "Cannot open up %s: %m", directory);

    for (User user = 0; user < USER_COUNT; user++) {
        const char *home = user_home(user);
        CHECK(mkdir(home, 0700) == 0 && chown(home, user_id(user), user_id(user)) == 0, "%s: %m", home);
    }
}

void fixture_pass(void) {
    fixture.passed = true;
}

bool fixture_has_passed(void) {
    return fixture.passed;
}

void fixture_close(void) {
    while (fixture.kept.n > 0) {
        Kept kept = fixture.kept.items[--fixture.kept.n];
        kept.release(kept.object);
    }
    vec_deinit(&fixture.kept);
}

void fixture_fail(const char *file, int line, const char *format, ...) {
    char message[8192];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    cr_assert_fail("%s:%d: %s", path_basename(file), line, message);
    abort();
}

void *fixture_keep(void *object, void (*release)(void *)) {
    CHECK(object && VEC_PUSH(&fixture.kept, (Kept){object, release}) == 0, "Out of memory");
    return object;
}

void *fixture_allocate(size_t size) {
    return fixture_keep(calloc(1, size), free);
}

char *text_of(const char *format, ...) {
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int r = vasprintf(&text, format, arguments);
    va_end(arguments);
    return fixture_keep(r < 0 ? NULL : text, free);
}

uid_t user_id(User user) {
    return user == ROOT ? 0 : FIRST_USER_ID + (uid_t)getpid() * ROOT + user;
}

const char *user_home(User user) {
    return temp_path(user_names[user]);
}

const char *home_path(User user, const char *name) {
    return text_of("%s/%s", user_home(user), name);
}

const char *temp_path(const char *name) {
    return text_of("%s/%s", fixture.directory, name);
}

const char *build_path(const char *name) {
    char *self = fixture_keep(realpath("/proc/self/exe", NULL), free);

    return text_of("%s/%s", dirname(dirname(dirname(self))), name);
}

char *read_whole(const char *path, size_t *ret_size) {
    Buffer buffer = {};
    int r = file_read(AT_FDCWD, path, FILE_MAX_BYTES, &buffer);

    if (ret_size)
        *ret_size = buffer.size;
    buffer_put_char(&buffer, 0);
    CHECK(r >= 0 && !buffer.failed, "Cannot read %s: %s", path, strerror(-r));
    return fixture_keep(buffer.bytes, free);
}

void write_text(const char *path, const char *text) {
    CHECK(file_replace(path, 0644, false, text, strlen(text)) >= 0, "Cannot write %s", path);
}

const char *install_built(const char *name) {
    const char *path = temp_path(path_basename(name));

    if (access(path, F_OK) < 0) {
        size_t size;
        const char *bytes = read_whole(build_path(name), &size);
        CHECK(file_replace(path, 0755, false, bytes, size) >= 0, "Cannot write %s", path);
    }
    return path;
}
