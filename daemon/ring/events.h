/* The perf events that the daemon opens, each on one CPU. decode.c reads what they write. */
#pragma once

#include "daemon/ring/ring.h"
#include "proto/event.h"

/* The ring wakes its reader when a quarter of it is full. */
int event_open_ring(RingKind kind, uint32_t cpu, size_t size_bytes, Ring **ret);

/* What a lane samples: cpu-clock or a counted event, and at most how often in a second on each CPU. */
typedef struct Trigger {
    Event event;
    uint32_t frequency; /* 0 for none */
} Trigger;

static inline bool trigger_equals(Trigger a, Trigger b) {
    return a.event == b.event && a.frequency == b.frequency;
}

/* What it counts for in the limits on frequencies. */
uint32_t trigger_cost_hz(Trigger trigger);
/* For bpf_program_attach(). */
uint64_t trigger_cookie(Trigger trigger, unsigned lane);

/* Returns a disabled event whose records go to a ring of this kind, once it is given one. */
int event_open_trigger(RingKind kind, uint32_t cpu, Trigger trigger);
/* Why this host cannot sample the event, or NULL. */
const char *event_obstacle(Event event);
