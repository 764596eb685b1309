/* Candidates for a word, and the sources of those that depend on the host. A source that fails offers
 * nothing. */
#pragma once

#include "base/buffer.h"
#include "base/index.h"

/* Starts as {.word = word}. */
typedef struct Candidates {
    const char *word;
    size_t n_kept; /* this much of the word is the finished part of a list */
    StringTable seen;
    Buffer lines;
} Candidates;

void candidates_deinit(Candidates *candidates);

/* Keeps the name if it continues the word, is new, and has nothing that would act on a terminal. */
void candidates_offer(Candidates *candidates, const char *name, const char *description);

/* The caller's own, or for root all. */
void offer_pids(Candidates *candidates);
void offer_tids(Candidates *candidates);
void offer_comms(Candidates *candidates);
/* Those that have processes. */
void offer_units(Candidates *candidates);
void offer_cgroups(Candidates *candidates);
void offer_users(Candidates *candidates);
/* IDs and names. A NULL or empty socket is the default one. */
void offer_sessions(Candidates *candidates, const char *socket);
