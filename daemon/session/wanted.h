/* Keeps the tasks that the BPF sampler wants in line with the running sessions. */
#pragma once

#include "daemon/session/sessions.h"

/* Otherwise, BPF can tell by the user whether a task is of any interest. */
bool session_needs_every_task(const Session *session);

/* After a session has started or ended, or its family has changed. */
void wanted_update(Sessions *sessions, const Session *changed);
void wanted_update_pid(Sessions *sessions, uint32_t pid);
/* Those on which every task is wanted, whatever the sessions want. */
void wanted_set_tapped_lanes(Sessions *sessions, uint64_t lanes);
