/* What the daemon asks of profd-worker. Payloads are what buffer_put_*() writes and cursor_*() reads.
 * The daemon trusts no reply: a worker has parsed files that a user made. */
#pragma once

/* Every request starts with a u64 key, and carries parcels. Equal keys mean the same files, so that a worker
 * may keep what it has read of them. The first parcel holds the binary. */
typedef enum WorkerOperation {
    /* Reply: string build ID (hex, or empty), string note, and to its end the unwind table.
     * A note is empty, or says what is wrong with the file so as to complete "NAME: ...".
     * Fails with -ENOEXEC for a file that is not ELF, or not of this architecture. */
    WORKER_INSPECT,

    /* Request: to its end, u64 addresses of the file's own, sorted, at which to look up names.
     * Reply: string note, then for each address a u32 number of sources (0 for no name, at most
     * WORKER_SOURCES_MAX) and those, outermost first: string function, string path, u32 line. */
    WORKER_NAME,

    WORKER_OPERATION_COUNT,
} WorkerOperation;

#define WORKER_SOURCES_MAX 128
/* Longer names and paths are cut. */
#define WORKER_NAME_MAX_BYTES 4096

/* The worker's only argument is the number of bytes of memory that it may allocate. */
