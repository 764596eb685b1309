/* A connection to the test's daemon, as one of the users, with nothing between the test and the protocol. */
#pragma once

#include "proto/json.h"
#include "proto/varlink.h"
#include "tests/system/harness/process.h"

#define PROFD(name) PROFD_INTERFACE "." name

typedef struct Connection {
    int fd;
} Connection;

Connection *connection_open(User user);
/* As the user and group that have this id in the process's user namespace. The peer calls List, and executes
 * nothing until the answer is there to be received. */
Connection *connection_open_inside(const Process *container, uid_t inner_id);
void connection_close(Connection *connection);

void connection_send_bytes(Connection *connection, const void *bytes, size_t size);
/* A whole message, in which ' stands for ". */
void connection_send(Connection *connection, const char *message);
/* The next reply, or NULL if the daemon has hung up. */
json_object *connection_receive(Connection *connection);

/* Returns the parameters of the reply, which must be no error. The call's are written as for a message. */
json_object *connection_call(Connection *connection, const char *method, const char *parameters);
/* The same on a connection of its own, which it closes, so that polling does not use up the user's quota. */
json_object *call_as(User user, const char *method, const char *parameters);
/* For a call that must fail with that error. */
json_object *check_call_fails(Connection *connection, const char *method, const char *parameters,
                              const char *error);
