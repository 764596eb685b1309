#include <criterion/criterion.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "base/file.h"

static void enter_scratch(void) {
    char path[] = "/tmp/profd-test-XXXXXX";

    cr_assert(mkdtemp(path) && chdir(path) == 0);
}

static void remove_scratch(void) {
    _cleanup_(freep) char *path = getcwd(NULL, 0);

    if (path && startswith(path, "/tmp/profd-test-"))
        (void)directory_remove(path);
}

TestSuite(file, .init = enter_scratch, .fini = remove_scratch);

Test(file, reads_up_to_the_limit_and_refuses_one_byte_more) {
    _cleanup_(buffer_deinit) Buffer contents = {};
    static char bytes[50000];

    bytes[sizeof(bytes) - 1] = 'z';
    cr_assert_eq(file_replace("f", 0600, false, bytes, sizeof(bytes)), 0);
    buffer_put_text(&contents, "x");
    cr_assert_eq(file_read(AT_FDCWD, "f", sizeof(bytes), &contents), 0);
    cr_assert(contents.size == 1 + sizeof(bytes) && contents.bytes[sizeof(bytes)] == 'z');
    cr_assert_eq(file_read(AT_FDCWD, "f", sizeof(bytes) - 1, &contents), -EFBIG);
    cr_assert_eq(file_read(AT_FDCWD, "missing", 1, &contents), -ENOENT);
}

Test(file, replacing_leaves_the_old_file_whole_for_its_readers) {
    _cleanup_(buffer_deinit) Buffer contents = {};
    struct stat status;

    cr_assert_eq(file_replace("f", 0644, false, "old", 3), 0);
    _cleanup_(closep) int fd = open("f", O_RDONLY | O_CLOEXEC);
    cr_assert_eq(file_replace("./f", 0600, true, "new", 3), 0);
    cr_assert(fd_read_all(fd, 3, &contents) == 0 && file_read(AT_FDCWD, "f", 3, &contents) == 0);
    cr_assert_str_eq(buffer_text(&contents), "oldnew");
    cr_assert(stat("f", &status) == 0 && (status.st_mode & 0777) == 0600);
}

Test(file, failed_replacement_leaves_nothing_behind) {
    glob_t found;

    cr_assert_eq(directory_make("d", 0700), 0);
    cr_assert_eq(file_replace("d", 0600, false, "x", 1), -EISDIR);
    cr_assert_eq(glob(".#*", 0, NULL, &found), GLOB_NOMATCH);
}

Test(file, makes_missing_parents_but_no_directory_of_a_file) {
    cr_assert_eq(directory_make("a//b/c/", 0700), 0);
    cr_assert_eq(directory_make("a/b/c", 0700), 0);
    cr_assert_eq(file_replace("a/b/c/f", 0600, false, "", 0), 0);
    cr_assert_eq(directory_make("a/b/c/f", 0700), -ENOTDIR);
    cr_assert_eq(directory_make("a/b/c/f/g", 0700), -ENOTDIR);
    cr_assert_eq(directory_make("", 0700), -ENOENT);
}

Test(file, a_program_is_found_beside_this_one_and_never_in_the_working_directory) {
    _cleanup_(freep) char *self = realpath("/proc/self/exe", NULL);
    char path[PATH_MAX];

    program_find(strrchr(self, '/') + 1, "/installed", path);
    cr_assert_str_eq(path, self);
    cr_assert_eq(file_replace("planted", 0700, false, "", 0), 0);
    program_find("planted", "/installed", path);
    cr_assert_str_eq(path, "/installed");
}
