#include "proto/truncation.h"

const char *const truncation_names[TRUNCATION_COUNT] = {
    [TRUNCATION_NONE] = "none",
    [TRUNCATION_DEPTH] = "depth",
    [TRUNCATION_STACK_SIZE] = "stack-size",
    [TRUNCATION_BUDGET] = "budget",
    [TRUNCATION_UNREADABLE] = "unreadable",
    [TRUNCATION_LOST] = "lost",
    [TRUNCATION_UNMAPPED] = "unmapped",
    [TRUNCATION_NO_FILE] = "no-file",
    [TRUNCATION_NO_CFI] = "no-cfi",
    [TRUNCATION_BAD_CFI] = "bad-cfi",
    [TRUNCATION_ABI] = "abi",
    [TRUNCATION_MEMORY] = "memory",
    [TRUNCATION_UNKNOWN] = "unknown",
    [TRUNCATION_MOVED] = "moved",
    [TRUNCATION_LOCKED] = "locked",
};

const char *const truncation_reasons[TRUNCATION_COUNT] = {
    [TRUNCATION_NONE] = "",
    [TRUNCATION_DEPTH] = "the stack has more frames than are kept",
    [TRUNCATION_STACK_SIZE] = "the stack is larger than the sampler copies",
    [TRUNCATION_BUDGET] = "the user's budget for copying stacks was spent",
    [TRUNCATION_UNREADABLE] = "a page of the stack was not in memory",
    [TRUNCATION_LOST] = "a part of the sample was lost",
    [TRUNCATION_UNMAPPED] = "an address lay in no known mapping",
    [TRUNCATION_NO_FILE] = "a binary could not be read",
    [TRUNCATION_NO_CFI] = "the code has neither unwind information nor a frame pointer",
    [TRUNCATION_BAD_CFI] = "the unwind information led nowhere",
    [TRUNCATION_ABI] = "the program is not a native 64-bit one",
    [TRUNCATION_MEMORY] = "a memory limit was reached",
    [TRUNCATION_UNKNOWN] = "the profile's source marked it so",
    [TRUNCATION_MOVED] = "the thread ran while its stack was being read",
    [TRUNCATION_LOCKED] = "the process's memory map was locked",
};
