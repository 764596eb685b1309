#include <sys/ioctl.h>

#include "base/timer.h"
#include "daemon/ring/cpu.h"

#define MODEL_RING_BYTES (256 * KIB)
#define RING_MIN_BYTES (128 * KIB)

/* A ring that the merge reads and the event loop watches. */
typedef struct Feed {
    Ring *ring;
    struct event *readable;
} Feed;

/* A clock, or a counter of events. */
typedef struct Timer {
    Trigger trigger; /* zeroed while closed */
    int fd, link_fd;
    uint64_t id;
} Timer;

struct Cpu {
    const CpuContext *context;
    uint32_t number;
    Feed model, samples;
    size_t asked_bytes; /* for the sample ring */
    Timer timers[LANES_MAX];
};

DEFINE_CLEANUP(Cpu *, cpu_free);

static RingKind sample_kind(const Cpu *cpu) {
    return cpu->context->bpf ? RING_BPF_SAMPLES : RING_PERF_SAMPLES;
}

static void on_readable(int fd, short what, void *userdata) {
    const CpuContext *context = userdata;

    context->drain(context->userdata);
}

static void feed_close(Cpu *cpu, Feed *feed) {
    event_drop(&feed->readable);
    merge_remove(cpu->context->merge, feed->ring);
    ring_free(feed->ring);
    *feed = (Feed){};
}

static int feed_open(Cpu *cpu, RingKind kind, size_t size_bytes, Feed *ret) {
    Feed feed = {};
    int r;

    /* Without CAP_IPC_LOCK a smaller ring may still fit. */
    while ((r = event_open_ring(kind, cpu->number, size_bytes, &feed.ring)) < 0) {
        if ((r != -EPERM && r != -ENOMEM) || size_bytes <= RING_MIN_BYTES)
            return r;
        size_bytes /= 2;
    }

    feed.readable =
        event_new(cpu->context->loop, feed.ring->fd, EV_READ | EV_PERSIST, on_readable, (void *)cpu->context);
    if (!feed.readable || event_add(feed.readable, NULL) < 0 ||
        merge_add(cpu->context->merge, feed.ring) < 0) {
        feed_close(cpu, &feed);
        return -ENOMEM;
    }
    *ret = feed;
    return 0;
}

static void timer_close(Cpu *cpu, Timer *timer) {
    if (!timer->trigger.frequency)
        return;
    closep(&timer->link_fd);
    closep(&timer->fd);
    idmap_remove(&cpu->context->merge->decoder.lanes, timer->id);
    *timer = (Timer){};
}

/* Under BPF a timer writes no samples of its own, but it still reports being throttled. */
static int timer_connect(Cpu *cpu, const Timer *timer) {
    return ioctl(timer->fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->samples.ring->fd) < 0 ? -errno : 0;
}

static int timer_start(Cpu *cpu, Timer *timer, unsigned lane) {
    if (timer->fd < 0)
        return timer->fd;
    if (ioctl(timer->fd, PERF_EVENT_IOC_ID, &timer->id) < 0)
        return -errno;
    if (decoder_add_event(&cpu->context->merge->decoder, timer->id, lane,
                          timer->trigger.event != EVENT_CPU_CLOCK) < 0)
        return -ENOMEM;

    if (cpu->context->bpf) {
        timer->link_fd =
            bpf_program_attach(cpu->context->bpf, timer->fd, trigger_cookie(timer->trigger, lane));
        if (timer->link_fd < 0)
            return timer->link_fd;
    }

    int r = timer_connect(cpu, timer);
    return r >= 0 && ioctl(timer->fd, PERF_EVENT_IOC_ENABLE, 0) < 0 ? -errno : r;
}

static int timer_open(Cpu *cpu, unsigned lane, Trigger trigger) {
    Timer *timer = &cpu->timers[lane];

    *timer = (Timer){trigger, event_open_trigger(sample_kind(cpu), cpu->number, trigger), -1, 0};
    int r = timer_start(cpu, timer, lane);
    if (r < 0)
        timer_close(cpu, timer);
    return r;
}

static void close_sample_ring(Cpu *cpu) {
    if (cpu->samples.ring && cpu->context->bpf)
        (void)bpf_program_set_ring(cpu->context->bpf, cpu->number, -1);
    feed_close(cpu, &cpu->samples);
    cpu->asked_bytes = 0;
}

static int replace_sample_ring(Cpu *cpu, size_t size_bytes) {
    Feed old = cpu->samples, new;

    int r = feed_open(cpu, sample_kind(cpu), size_bytes, &new);
    if (r >= 0 && cpu->context->bpf &&
        (r = bpf_program_set_ring(cpu->context->bpf, cpu->number, new.ring->fd)) < 0)
        feed_close(cpu, &new);
    if (r < 0)
        return old.ring ? 0 : r;

    cpu->samples = new;
    cpu->asked_bytes = size_bytes;
    ARRAY_FOREACH(timer, cpu->timers)
        if (timer->trigger.frequency && r >= 0)
            r = timer_connect(cpu, timer);

    if (old.ring)
        cpu->context->drain(cpu->context->userdata);
    feed_close(cpu, &old);
    return r;
}

int cpu_set_timers(Cpu *cpu, const Trigger triggers[LANES_MAX], size_t ring_bytes) {
    bool any = false;
    int r = 0;

    for (unsigned lane = 0; lane < LANES_MAX; lane++) {
        if (!trigger_equals(cpu->timers[lane].trigger, triggers[lane]))
            timer_close(cpu, &cpu->timers[lane]);
        any |= triggers[lane].frequency != 0;
    }

    if (!any)
        close_sample_ring(cpu);
    else if (ring_bytes != cpu->asked_bytes)
        r = replace_sample_ring(cpu, ring_bytes);

    for (unsigned lane = 0; lane < LANES_MAX && r >= 0; lane++)
        if (triggers[lane].frequency && !cpu->timers[lane].trigger.frequency)
            r = timer_open(cpu, lane, triggers[lane]);
    return r;
}

int cpu_new(const CpuContext *context, uint32_t number, Cpu **ret) {
    _cleanup_(cpu_freep) Cpu *cpu = calloc(1, sizeof(*cpu));

    if (!cpu)
        return -ENOMEM;
    cpu->context = context;
    cpu->number = number;

    int r = feed_open(cpu, RING_MODEL, MODEL_RING_BYTES, &cpu->model);
    if (r < 0)
        return r;
    *ret = TAKE_PTR(cpu);
    return 0;
}

void cpu_free(Cpu *cpu) {
    if (!cpu)
        return;
    ARRAY_FOREACH(timer, cpu->timers)
        timer_close(cpu, timer);
    close_sample_ring(cpu);
    feed_close(cpu, &cpu->model);
    free(cpu);
}

uint32_t cpu_number(const Cpu *cpu) {
    return cpu->number;
}

size_t cpu_model_bytes(const Cpu *cpu) {
    return cpu->model.ring->size_bytes;
}

size_t cpu_sample_bytes(const Cpu *cpu) {
    return cpu->samples.ring ? cpu->samples.ring->size_bytes : 0;
}
