/* The loaded BPF sampler, and its maps. */
#pragma once

#include <sys/utsname.h>

#include "base/macro.h"
#include "daemon/bpf/shared.h"

typedef struct BpfProgram BpfProgram;

/* Whether reading user memory from a timer's interrupt can freeze this kernel. No probe can tell safely. */
bool bpf_is_unsafe_on(const struct utsname *kernel);

int bpf_program_new(BpfProgram **ret);
void bpf_program_free(BpfProgram *program);

/* Runs the sampler whenever the event fires, until the returned descriptor is closed. */
int bpf_program_attach(BpfProgram *program, int event_fd, uint64_t cookie);
/* With -1, the kernel lets go of the CPU's ring. */
int bpf_program_set_ring(BpfProgram *program, uint32_t cpu, int ring_fd);
void bpf_program_set_budget(BpfProgram *program, uint64_t bytes_per_sec);

void bpf_program_set_unfiltered(BpfProgram *program, uint64_t lanes);
/* If the map is full, these lanes take every task from then on. */
void bpf_program_set_wanted(BpfProgram *program, uint64_t key, Wanted wanted);
void bpf_program_clear_wanted(BpfProgram *program);

/* Returns the number of samples that found the ring full since the last call. */
uint64_t bpf_program_take_lost(BpfProgram *program, unsigned lane);

/* What printk's %pS makes of a kernel address, or NULL. It holds until the next call. */
const char *bpf_program_name_address(BpfProgram *program, uint64_t address);

/* The bell makes its descriptor readable at a sample of a process that is young, or whose program has not
 * been sampled before. It rings at most once in the interval. */
int bpf_program_bell_fd(const BpfProgram *program);
void bpf_program_set_bell(BpfProgram *program, uint64_t interval_ns);
void bpf_program_silence_bell(BpfProgram *program);
