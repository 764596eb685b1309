/* The record of who profiled what: structured entries in the journal, or else lines on stderr. */
#pragma once

#include "daemon/session/refusal.h"
#include "daemon/session/session.h"

void audit_started(const Session *session);
void audit_ended(const Session *session);
void audit_refused(const Session *session, const Refusal *refusal);
