/* WORKER_NAME_GENERATED. */
#pragma once

#include "daemon/helper/channel.h"

/* Of a longer file only the end is read, since later entries win. */
#define JIT_FILE_MAX_BYTES (64 * MIB)

int jit_handle_name(void *userdata, HelperCall *call);
