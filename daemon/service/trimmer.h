/* Gives free memory back to the kernel. The allocator by itself returns only the top of its heap, so one
 * burst of small objects would set the daemon's size for good. */
#pragma once

#include <event2/event.h>

typedef struct Trimmer Trimmer;

/* Returns NULL if memory is out. */
Trimmer *trimmer_new(struct event_base *loop);
void trimmer_free(Trimmer *trimmer);
