/* What sessions keep in the state directory: the last ID, and across a restart their profiles.
 *
 * A saved session is a file named by its ID: a header, then the chunks of its profile, each a JSON object and
 * a NUL as on the socket. Chunks name their columns, so a later release reads them. Files are read before the
 * event loop starts and written after it ends. */
#pragma once

#include "base/vec.h"
#include "daemon/session/session.h"

typedef struct Vault {
    char *directory; /* NULL if another daemon has it */
    int id_fd;       /* locked */
    uint64_t last_id;
} Vault;

typedef VEC(Session *) SessionVec;

/* Makes the directory. Logs why it fails. */
int vault_init(Vault *vault, const char *state_dir);
void vault_deinit(Vault *vault);

/* Never gives one twice. */
uint64_t vault_next_id(Vault *vault);

/* Yields a reference to each saved session, frozen. A file that cannot be read is logged and left alone. */
void vault_load(const Vault *vault, SessionVec *sessions);
/* Logs a failure. */
void vault_save(const Vault *vault, Session *session);
void vault_remove(const Vault *vault, const Session *session);
