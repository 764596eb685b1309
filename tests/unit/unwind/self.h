/* Unwinding the test's own process, with tables built from the files that it has mapped. */
#pragma once

#include <ucontext.h>

#include "base/buffer.h"
#include "base/vec.h"
#include "daemon/unwind/unwind.h"

#define SELF_PIECES_MAX 2
#define SELF_PIECE_BYTES_MAX (64 * KIB)

typedef struct Self {
    VEC(Code) codes;
    uint64_t stack_end; /* of the thread that called self_init() */
    uint8_t copies[SELF_PIECES_MAX][SELF_PIECE_BYTES_MAX];
} Self;

/* Frames have run-time addresses here. */
typedef struct Stack {
    Frame frames[UNWIND_FRAMES_MAX];
    Unwound unwound;
} Stack;

void self_init(Self *self);
void self_deinit(Self *self);

/* Safe in a signal handler. */
void self_unwind(Self *self, const ucontext_t *context, const StackPiece *pieces, size_t n_pieces,
                 Stack *ret);

void image_read(const char *path, Buffer *image);
/* Fails the test unless the daemon accepts the table. */
UnwindTable *image_table(const Buffer *image, const char **ret_note);

/* Seeded, and the same everywhere. */
static inline uint64_t next_random(uint64_t *state) {
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    return *state;
}
