/* A session: one caller's target, sampled at one rate into one tally.
 *
 * It runs, then it has ended and waits to be fetched, then it is discarded. Whoever still holds a reference
 * after that, a waiting sample or a reply under way, finds it harmless. */
#pragma once

#include "base/quota.h"
#include "daemon/session/access.h"
#include "daemon/session/tally.h"
#include "daemon/session/target.h"

#define SESSION_ID_SIZE 24
#define SESSION_NAME_MAX 64

typedef struct Sessions Sessions;

typedef struct Session {
    size_t n_refs;
    Sessions *sessions;
    Link link, running_link;
    Charge charge;

    char id[SESSION_ID_SIZE];
    char name[SESSION_NAME_MAX + 1];
    char description[160];
    Viewer *viewer;
    Target target;
    uint32_t frequency;
    unsigned lane;
    bool user_only;
    const void *attached_to; /* the connection with which it goes, or NULL */

    uint64_t start_ns, start_realtime_ns;
    uint64_t end_ns;   /* when it has ended, or else will */
    const char *ended; /* why; NULL while it runs */
    bool has_duration; /* the caller chose the end */
    bool ended_early;  /* not by the caller's or the target's doing */
    struct event *timer;
    List end_waiters;

    Tally *tally;
    uint64_t n_lost, n_throttled, n_withheld;
    bool has_cpu;
    uint64_t cpu_ns;

    /* Samples of its own that wait for something, and the reports that wait for those. */
    size_t n_waiting;
    List reports;
} Session;

int session_new(Viewer *viewer, Session **ret);
Session *session_ref(Session *session);
void session_unref(Session *session);
DEFINE_CLEANUP(Session *, session_unref);

uint64_t session_duration_ns(const Session *session);
/* Reads the target's CPU time, unless the session has ended. */
void session_measure(Session *session);
