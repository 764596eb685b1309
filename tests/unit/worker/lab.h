/* The real worker, and a temporary directory in which a test builds what the worker is to read. */
#pragma once

#include <criterion/criterion.h>

#include "base/vec.h"
#include "proto/worker-protocol.h"
#include "tests/unit/proto/peer.h"

typedef struct Lab {
    char directory[32];
    Peer worker;
    uint64_t key;
    FdSet parcels;
    Buffer output, description;
    const char *note; /* from the last reply */
} Lab;

/* The worker may allocate 256 MiB. */
Lab lab_start(void);
void lab_stop(Lab *lab);

/* Runs a shell command in the directory, with $SOURCES set, and returns its output. It must succeed. */
char *lab_run(Lab *lab, const char *format, ...) _printf_(2);
uint64_t lab_address(Lab *lab, const char *file, const char *symbol);

/* Sets the files of further requests, under a new key. Spaces part files, and commas part parcels. */
void lab_offer(Lab *lab, const char *files);
/* Returns the reply, after the note if it has names. */
Cursor lab_ask(Lab *lab, WorkerOperation operation, const uint64_t *addresses, size_t n);

/* "outer /a.c:1 > inner /b.h:2", without the places that are not known or not wanted. */
const char *lab_describe(Lab *lab, uint64_t address, bool with_places);
void lab_expect(Lab *lab, uint64_t address, const char *description, const char *note);
