/* The daemon's end of a channel to a child process, with blocking calls. */
#pragma once

#include "proto/channel.h"

typedef struct Peer {
    pid_t pid;
    int fd;
    Buffer reply; /* the last one */
    FdSet reply_fds;
} Peer;

/* Runs the function in a child that has its end on CHANNEL_FD, and waits for the greeting. */
Peer peer_start(int (*run)(void));
/* Hangs up, and expects a clean exit. */
void peer_stop(Peer *peer);

/* Returns the reply's code. */
int peer_call(Peer *peer, int operation, const void *payload, size_t size, const FdSet *fds);
