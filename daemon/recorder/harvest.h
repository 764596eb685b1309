/* A batch in the making, on the event loop. It counts samples until it is cut, and then has them named.
 * Each user has a tally and a memory limit of its own, so that none can coarsen another's stacks. */
#pragma once

#include "daemon/recorder/batch.h"
#include "daemon/session/export.h"
#include "daemon/session/pipeline.h"

typedef struct Harvest Harvest;

/* Starts zeroed, but for the first group, and stays in place. */
struct Harvest {
    const Sessions *sessions;
    /* The batch is complete. Never from within harvest_cut() or harvest_hurry(). */
    void (*named)(Harvest *harvest);

    Batch batch;
    IdMap plots; /* by account */
    Quota memory;
    size_t n_naming;
    struct event *patience;
};

/* Leaves the batch. */
void harvest_deinit(Harvest *harvest);

int harvest_add(Harvest *harvest, const Stack *stack, const Provenance *provenance);

/* Both return whether the batch is complete. The second goes without the names that are not yet known. */
bool harvest_cut(Harvest *harvest);
bool harvest_hurry(Harvest *harvest);
