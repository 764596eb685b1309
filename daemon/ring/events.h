/* The perf events that the daemon opens, each on one CPU. decode.c reads what they write. */
#pragma once

#include "daemon/ring/ring.h"

/* The ring wakes its reader when a quarter of it is full. */
int event_open_ring(RingKind kind, uint32_t cpu, size_t size_bytes, Ring **ret);

/* Returns a disabled timer whose records go to a ring of this kind, once it is given one. */
int event_open_timer(RingKind kind, uint32_t cpu, uint32_t frequency);
