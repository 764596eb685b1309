#include <sys/syscall.h>

#include "base/clock.h"
#include "daemon/ring/decode.h"
#include "daemon/ring/events.h"

static int event_open(struct perf_event_attr *attributes, uint32_t cpu) {
    attributes->size = sizeof(*attributes);
    attributes->type = PERF_TYPE_SOFTWARE;
    attributes->use_clockid = 1;
    attributes->clockid = CLOCK_MONOTONIC;

    long fd = syscall(SYS_perf_event_open, attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : (int)fd;
}

int event_open_ring(RingKind kind, uint32_t cpu, size_t size_bytes, Ring **ret) {
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_DUMMY,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_TIME,
        .watermark = 1,
        .wakeup_watermark = (uint32_t)(size_bytes / 4),
    };

    if (kind == RING_MODEL) {
        attributes.sample_id_all = 1;
        attributes.task = attributes.comm = attributes.comm_exec = 1;
        attributes.mmap = attributes.mmap2 = attributes.ksymbol = 1;
    } else if (kind == RING_BPF_SAMPLES) {
        attributes.config = PERF_COUNT_SW_BPF_OUTPUT;
        attributes.sample_type |= PERF_SAMPLE_RAW;
    }

    int fd = event_open(&attributes, cpu);
    if (fd < 0)
        return fd;

    int r = ring_new(kind, cpu, fd, size_bytes, ret);
    if (r < 0)
        close(fd);
    return r;
}

int event_open_timer(RingKind kind, uint32_t cpu, uint32_t frequency) {
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = NS_PER_SEC / frequency,
        .disabled = 1,
        .exclude_idle = 1,
    };

    if (kind == RING_PERF_SAMPLES) {
        attributes.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CALLCHAIN |
                                 PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attributes.exclude_callchain_user = 1;
        attributes.sample_regs_user = arch_perf_register_mask;
        attributes.sample_stack_user = PERF_STACK_COPY_BYTES;
    }
    return event_open(&attributes, cpu);
}
