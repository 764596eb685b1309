/* The files that hold a binary's debug information for it. The daemon offers candidates by their paths, which
 * prove nothing: only a build ID or a checksum makes one count. */
#pragma once

#include "daemon/worker/image.h"
#include "proto/channel.h"

/* A zeroed one is empty. */
typedef struct SideFiles {
    Image *debug;            /* the separate debug file, or NULL */
    uint32_t debug_position; /* among the candidates */
    Image *shared;           /* what dwz has moved out of several files' DWARF, or NULL */
    const char *note;        /* why no candidate became the debug file, or NULL */
} SideFiles;

/* A side file as another file refers to it. The path is "" if there is no link. */
typedef struct SideLink {
    const char *path;
    Cursor proof; /* a checksum or a build ID */
} SideLink;

SideLink side_link_to_debug(const Image *binary);
SideLink side_link_to_shared(const Image *image);

/* Chooses among the candidates in a request's parcels, as WORKER_LINKS describes. Reads only headers and
 * notes, unless the binary has no build ID. */
int side_files_init(SideFiles *files, const Image *binary, const FdSet *parcels);
void side_files_deinit(SideFiles *files);

bool side_files_have_changed(const SideFiles *files);

/* The binary or its debug file, or NULL if neither has DWARF. */
const Image *side_files_dwarf_image(const SideFiles *files, const Image *binary);
