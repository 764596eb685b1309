/* As much of gRPC-Web as one call with an empty reply takes. It is gRPC within plain HTTP: the messages are
 * framed, and the status is among the headers or else in a last frame of the body. */
#pragma once

#include "base/buffer.h"

#define GRPC_CONTENT_TYPE "application/grpc-web+proto"

/* These append a field of a protocol buffer. A failed allocation in the inner message sticks to the outer. */
void grpc_put_bytes(Buffer *out, unsigned field, const void *bytes, size_t size);
void grpc_put_message(Buffer *out, unsigned field, const Buffer *message);
void grpc_put_true(Buffer *out, unsigned field);

/* Turns a message into a request's body, in place. */
void grpc_frame(Buffer *message);

/* Finds the status in a reply's headers or body. Returns the HTTP status that means the same and appends
 * the server's words, or returns 0 if there is none. */
long grpc_find_status(const Buffer *reply, Buffer *words);
