/* Finds the file behind a mapping. However it is reached, it must be the very inode that was mapped. */
#pragma once

#include "daemon/helper/opener-protocol.h"

/* Returns a readable descriptor. */
int binary_open(const OpenRequest *request, const char *path, FileInfo *ret);
