/* A caller who reads the history, and what it has asked for: decides on each recorded subject. This is the
 * only way to a stored sample.
 *
 * An admin, and whoever a rule lets read the history, sees all of it. Any other caller sees a sample if it
 * could have seen it under the rules of that time, and still could under today's. */
#pragma once

#include "daemon/recorder/subject.h"
#include "daemon/session/access.h"
#include "daemon/session/target.h"

typedef enum Finding {
    FINDING_OTHER,
    FINDING_WITHHELD, /* the caller's own, but closed to it */
    FINDING_SHOWN,
} Finding;

/* It shares nothing that changes with the event loop. */
typedef struct Reader {
    Viewer *viewer;
    bool admin, whole_host;
    Config policy;

    Target target;     /* without a family */
    U32Vec pids, tids; /* in the caller's namespace */
    U32Vec parents;    /* in the daemon's: those whose descendants count */

    /* The first process of the caller's pid namespace. A namespace's number is reused, so this is what tells
     * the container from earlier ones. */
    uint32_t init_pid;
    uint64_t init_start_ns;
} Reader;

/* Fills in the first group. The reader starts zeroed. */
int reader_init(Reader *reader, Viewer *viewer, const Config *config);
void reader_deinit(Reader *reader);

Finding reader_judge(const Reader *reader, const Config *policy_then, bool in_this_boot,
                     const Subjects *subjects, const Subject *subject);
bool reader_sees_kernel_names(const Reader *reader, const Config *policy_then);
/* Whether it could see anything of what that user pays for. */
bool reader_may_see_account(const Reader *reader, uint32_t account);
