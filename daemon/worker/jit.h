/* WORKER_NAME_GENERATED. */
#pragma once

#include "daemon/worker/jit-code.h"
#include "proto/channel.h"

/* Of a longer file only the end is read, since later entries win. */
#define JIT_FILE_MAX_BYTES (64 * MIB)

int jit_handle_name(void *userdata, HelperCall *call);

/* Appends as much of the range as the file still has. */
int jit_read_range(int fd, uint64_t start, uint64_t end, Buffer *out);
int jit_read_request(Cursor request, uint64_t *ret_key, U64Vec *addresses);
/* The note for a reply. */
const char *jit_describe(const JitCode *code);
