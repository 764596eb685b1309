/* What "profctl __complete WORD..." tells the shells' scripts, which know nothing of the command line
 * themselves. The words are those after "profctl", up to the one being completed. The answer's first line is
 * one of:
 *
 *     words        followed by one candidate a line, each with an optional tab and description
 *     files
 *     directories
 *     command N    the words from number N on, counting from 1, are another command
 */
#pragma once

#include "base/buffer.h"

#define COMPLETE_VERB "__complete"

/* The words end with NULL. */
void complete_put(Buffer *out, char *const *words);
