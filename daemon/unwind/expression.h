/* DWARF expressions, as far as call frame information may use them. */
#pragma once

#include "daemon/unwind/machine.h"

#define EXPRESSION_STACK_MAX 32
/* Operations in all the expressions of one walk. A signal frame takes about 20. */
#define EXPRESSION_STEPS_MAX 8192

/* The stack starts with *initial, if there is one. Each operation uses up one of *steps_left. An expression
 * that is malformed or exceeds a limit yields TRUNCATION_BAD_CFI. */
Truncation expression_evaluate(Cursor code, Machine *machine, const uint64_t *initial, unsigned *steps_left,
                               uint64_t *ret);
