/* An ended session that nobody fetches is frozen: its profile is encoded as it will be sent, and its tally
 * goes, and with that its hold on files and file systems. Only a frozen session can be saved. */
#pragma once

#include "daemon/session/session.h"

/* Does nothing if it is frozen or freezing. If it fails, the session stays as it was. */
void session_freeze(Session *session);
/* Finishes freezing now, without what is still being waited for. */
void session_freeze_now(Session *session);
void session_cancel_freeze(Session *session);
