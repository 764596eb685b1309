/* A session's profile only ever grows. A mark remembers one of its states in 16 bytes a stack, so that a
 * later profile can be cut down to what has happened since. */
#pragma once

#include "proto/profile.h"

typedef struct MarkedStack {
    uint64_t identity; /* the same in every dump of a session, which row numbers are not */
    uint64_t count;
} MarkedStack;

/* A zeroed one is the start of the session. */
typedef struct Mark {
    ProfileInfo info; /* only its numbers are of use */
    VEC(MarkedStack) stacks;
    Index index;
} Mark;

/* Fills a zeroed mark, which needs mark_deinit() even after a failure. That zeroes it again. */
int mark_init(Mark *mark, const Profile *profile);
void mark_deinit(Mark *mark);

/* A part of a profile. It owns its stacks, and borrows every other table from the whole. */
typedef struct Excerpt {
    Profile profile;
} Excerpt;

/* What the profile has gained since the mark. Needs excerpt_deinit() even after a failure. */
int excerpt_init(Excerpt *excerpt, const Profile *whole, const Mark *since);
void excerpt_deinit(Excerpt *excerpt);
