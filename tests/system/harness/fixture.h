/* What one test owns: a temporary directory, two users, and everything that the harness returns to it. So a
 * test frees nothing and checks no result of the harness, which fails the test itself. Criterion runs each
 * test in a process of its own, and that process has one fixture. */
#pragma once

#include <criterion/criterion.h>

#include "base/buffer.h"
#include "base/clock.h"

/* Only a failing test waits this long. */
#define DEADLINE_NS (90 * NS_PER_SEC)
#define POLL_INTERVAL_US 10000

/* Waits for a condition. The other arguments are the message for when it never holds. */
#define AWAIT(condition, ...)                                                                                \
    for (uint64_t deadline_ns_ = monotonic_ns() + DEADLINE_NS; !(condition); usleep(POLL_INTERVAL_US))       \
    CHECK(monotonic_ns() < deadline_ns_, "Gave up waiting for " __VA_ARGS__)

/* Like cr_assert(), but it evaluates its message only on failure, and analysers see that it stops there. */
#define CHECK(condition, ...) ((condition) ? (void)0 : fixture_fail(__FILE__, __LINE__, __VA_ARGS__))

/* Alice and Bob have no accounts, and ids that no other running test has. */
typedef enum User {
    ALICE,
    BOB,
    ROOT,
    USER_COUNT,
} User;

/* Skips the test unless it runs as root. */
void fixture_open(void);
/* Marks the test as having reached its end. */
void fixture_pass(void);
bool fixture_has_passed(void);
/* Releases everything, last first. Also safe where fixture_open() never ran. */
void fixture_close(void);

__attribute__((noreturn)) void fixture_fail(const char *file, int line, const char *format, ...) _printf_(3);

/* Returns the object, which must not be NULL, and releases it when the fixture closes. */
void *fixture_keep(void *object, void (*release)(void *));
void *fixture_allocate(size_t size);
char *text_of(const char *format, ...) _printf_(1);

/* Also the user's gid. */
uid_t user_id(User user);
/* The working directory of the user's commands. */
const char *user_home(User user);
const char *home_path(User user, const char *name);
/* In the temporary directory, which all may read and only root may write. */
const char *temp_path(const char *name);
const char *build_path(const char *name);

/* The size is optional. */
char *read_whole(const char *path, size_t *ret_size);
void write_text(const char *path, const char *text);

/* Returns a copy in the temporary directory, since the users may be unable to enter the build directory. It
 * is no hard link: that would alter the change time of a file that other tests are profiling. */
const char *install_built(const char *name);
