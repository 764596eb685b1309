/* Names of kernel code: a table from kallsyms, and on top of it what ksymbol records announce.
 *
 * The kernel's own text never changes. Under the BPF sampler the kernel is asked for each such address, and
 * the table is not read until there is another kind. No record tells of modules, so an address outside that
 * text is named only by a table that was checked about when the sample was taken. */
#pragma once

#include "base/waiter.h"
#include "daemon/bpf/program.h"
#include "daemon/helper/pool.h"
#include "daemon/ring/record.h"

typedef struct KernelSymbols KernelSymbols;

typedef struct KernelName {
    const char *function; /* NULL if unknown */
    const char *module;   /* "" for the kernel itself */
} KernelName;

/* The program is optional. */
int kernel_symbols_new(Pool *openers, BpfProgram *bpf, KernelSymbols **ret);
void kernel_symbols_free(KernelSymbols *symbols);

/* Takes ksymbol and gap records. */
void kernel_symbols_apply(KernelSymbols *symbols, const Record *record);

/* Returns false if the waiter has to wait before this address, sampled at that time, can be named. Without a
 * waiter it does what it can at once. */
bool kernel_symbols_ready(KernelSymbols *symbols, uint64_t address, uint64_t time_ns, Waiter *waiter);

/* An address has the same name as long as this is the same. */
uint64_t kernel_symbols_version(const KernelSymbols *symbols, uint64_t address);
/* The strings hold until the event loop runs again, or kernel_symbols_ready() does. */
KernelName kernel_symbols_find(const KernelSymbols *symbols, uint64_t address, uint64_t time_ns);

/* Why there is no table, as a negative errno, or 0. */
int kernel_symbols_error(const KernelSymbols *symbols);
