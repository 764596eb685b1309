/* All that names one file's addresses, and the order in which it is asked. A file that is damaged has no
 * names at all, because nothing tells which of them would be wrong. */
#pragma once

#include "daemon/worker/image.h"

typedef struct Names Names;

/* The image must outlive it. Fails only with -ENOMEM. */
int names_new(const Image *image, Names **ret);
void names_free(Names *names);
DEFINE_CLEANUP(Names *, names_free);

/* Why names are missing, or "". */
const char *names_note(const Names *names);

/* Appends what the reply to WORKER_NAME holds for one address. */
void names_put_sources(const Names *names, uint64_t address, Buffer *reply);
