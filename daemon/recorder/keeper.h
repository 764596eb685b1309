/* The one thread that touches the store, so that the event loop never waits for the disk.
 *
 * It runs errands a step at a time. Those that write come first, in order; the others take turns. No
 * transaction outlasts a step, so a long query holds up neither the recording nor other queries. */
#pragma once

#include <event2/event.h>
#include <stdatomic.h>

#include "base/list.h"
#include "daemon/recorder/storage.h"

typedef struct Keeper Keeper;

/* From keeper_post() until `done`, all of it but `abandoned` belongs to the thread. */
typedef struct Errand {
    /* On the thread. Returns 1 for another step, or else the status. */
    int (*step)(struct Errand *errand, Storage *storage);
    /* On the event loop, exactly once. */
    void (*done)(struct Errand *errand);
    bool writes;
    atomic_bool abandoned; /* it then ends with -ECANCELED */

    int status;
    Link link;
} Errand;

int keeper_new(struct event_base *loop, const char *directory, StorageLimits limits, Keeper **ret);
/* Waits for the errands that write, and cancels the others. */
void keeper_free(Keeper *keeper);

void keeper_post(Keeper *keeper, Errand *errand);
/* For the steps that begin from now on. */
void keeper_set_limits(Keeper *keeper, StorageLimits limits);
/* As of the last step. */
StorageStatus keeper_status(Keeper *keeper);
