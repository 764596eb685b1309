/* The sampler. When an event fires it copies a wanted task's registers, kernel stack and live user stack to
 * this CPU's ring. Which tasks are wanted, and who may see them, is the daemon's business. */
#include <linux/bpf_perf_event.h>

#include "daemon/bpf/stack.bpf.h"

#include <bpf/bpf_tracing.h>

#define NS_PER_SEC 1000000000UL
/* What is copied at least of a stack that is over the budget. */
#define POOR_COPY_BYTES (2 * 1024UL)
/* Unused budget accrues for this share of a second. */
#define BURST_DIVISOR 32
#define ANNOUNCED_MAX 1024
/* A process that has lived this long will mostly live until the daemon's next tick. */
#define YOUNG_NS (NS_PER_SEC / 2)

/* The helpers that read a task are only open to programs under a GPL-compatible licence. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

typedef struct Budget {
    __u64 refilled_ns, bytes;
} Budget;

/* One user's events on one lane and CPU. They come in blocks, of which one each is sampled. */
typedef struct Thinning {
    __u64 start_ns, n_events; /* of this second */
    __u32 block_size, n_left, chosen;
} Thinning;

#define DEFINE_MAP(name, kind, Key, Value, n)                                                                \
    struct {                                                                                                 \
        __uint(type, kind);                                                                                  \
        __uint(key_size, sizeof(Key));                                                                       \
        __uint(value_size, sizeof(Value));                                                                   \
        __uint(max_entries, n);                                                                              \
    } name SEC(".maps")

DEFINE_MAP(rings, BPF_MAP_TYPE_PERF_EVENT_ARRAY, __u32, __u32, 0);
DEFINE_MAP(wanted, BPF_MAP_TYPE_HASH, __u64, Wanted, WANTED_MAX);
DEFINE_MAP(budgets, BPF_MAP_TYPE_LRU_PERCPU_HASH, __u32, Budget, 1024);
DEFINE_MAP(thinnings, BPF_MAP_TYPE_LRU_PERCPU_HASH, __u64, Thinning, 1024);
DEFINE_MAP(scratches, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, Scratch, 1);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, PAGE_BYTES);
} bell SEC(".maps");

__u64 budget_bytes_per_sec; /* for each user on each CPU */
__u64 unfiltered_lanes;     /* they want every task */
__u64 overflowed_lanes;     /* likewise, because `wanted` was full */
__u64 lost[LANES_MAX];
__u64 asked_address;
char answered_name[KERNEL_NAME_SIZE];
__u64 bell_interval_ns;

/* CPUs race for these, which costs a ring too many at worst. */
static __u64 rung_ns, announced[ANNOUNCED_MAX];

static __always_inline int is_wanted(__u64 key, __u64 lane_bit) {
    Wanted *entry = bpf_map_lookup_elem(&wanted, &key);

    return entry && (entry->lanes & lane_bit);
}

static __always_inline __u64 spend_budget(Loop *loop, __u64 size) {
    __u32 user = identity_account(&loop->scratch->sample.head.identity);
    __u64 now_ns = loop->scratch->sample.part.time_ns;
    Budget *budget = bpf_map_lookup_elem(&budgets, &user);

    if (!budget) {
        Budget fresh = {};
        bpf_map_update_elem(&budgets, &user, &fresh, BPF_NOEXIST);
        budget = bpf_map_lookup_elem(&budgets, &user);
        if (!budget)
            return size < POOR_COPY_BYTES ? size : POOR_COPY_BYTES;
    }

    __u64 elapsed_ns = now_ns - budget->refilled_ns, burst = budget_bytes_per_sec / BURST_DIVISOR;
    __u64 bytes = budget->bytes +
                  (elapsed_ns < NS_PER_SEC ? elapsed_ns : NS_PER_SEC) * budget_bytes_per_sec / NS_PER_SEC;
    if (bytes > burst)
        bytes = burst;
    /* Half a stack is worth little more than its leaf, so save up for a whole one. */
    if (size > bytes && size > POOR_COPY_BYTES)
        size = POOR_COPY_BYTES;
    *budget = (Budget){now_ns, bytes > size ? bytes - size : 0};
    return size;
}

static __always_inline long read_user(Loop *loop, void *to, __u64 size, __u64 address) {
    return bpf_probe_read_user(to, size, (void *)address);
}

static __always_inline long send_part(Loop *loop, void *part, __u64 size) {
    return bpf_perf_event_output(loop->context, &rings, BPF_F_CURRENT_CPU, part, size);
}

/* Returns how many events this one stands for, or 0 if it is not to be sampled. Within a second the blocks
 * grow with the events so far: rare events are counted exactly, and a million take about as many samples as
 * the frequency allows. Each event of a block is as likely to be chosen, so no pattern can bias the counts.
 */
static __always_inline __u64 thin(__u64 key, __u32 n_per_size) {
    __u64 now_ns = bpf_ktime_get_ns();
    Thinning *t = bpf_map_lookup_elem(&thinnings, &key);

    if (!t) {
        Thinning fresh = {};
        bpf_map_update_elem(&thinnings, &key, &fresh, BPF_NOEXIST);
        if (!(t = bpf_map_lookup_elem(&thinnings, &key)))
            return 1;
    }
    if (now_ns - t->start_ns >= NS_PER_SEC)
        *t = (Thinning){.start_ns = now_ns};
    if (!t->n_left) {
        t->n_left = t->block_size = 1 + t->n_events / n_per_size;
        t->chosen = bpf_get_prandom_u32() % t->block_size;
    }
    t->n_events++;
    return --t->n_left == t->chosen ? t->block_size : 0;
}

static __always_inline __u64 weigh(struct bpf_perf_event_data *context, __u64 cookie,
                                   const Identity *identity) {
    if (COOKIE_THINNING(cookie))
        return thin(COOKIE_LANE(cookie) << 32 | identity_account(identity), COOKIE_THINNING(cookie));
    return cookie & COOKIE_BY_PERIOD ? context->sample_period : 1;
}

/* A process's files are best opened while it lives. With the bell, the daemon can otherwise sleep long. */
static __always_inline void announce(struct task_struct *task, const Scratch *s) {
    __u64 *slot = &announced[s->sample.head.pid % ANNOUNCED_MAX], now_ns = s->sample.part.time_ns;
    __u64 program = s->sample.head.process_start_ns ^ task->mm->start_stack;
    int is_new = *slot != program || now_ns - s->sample.head.process_start_ns < YOUNG_NS;

    if (!is_new || now_ns - rung_ns < bell_interval_ns)
        return;
    *slot = program;
    rung_ns = now_ns;
    bpf_ringbuf_output(&bell, &now_ns, sizeof(now_ns), BPF_RB_FORCE_WAKEUP);
}

SEC("perf_event")
int on_event(struct bpf_perf_event_data *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 cookie = bpf_get_attach_cookie(context), lane = COOKIE_LANE(cookie), lane_bit = 1ULL << lane;
    __u32 zero = 0, pid = own_pid_of(task);
    Scratch *s = bpf_map_lookup_elem(&scratches, &zero);

    if (!s || !pid)
        return 0;

    SampleHead *head = &s->sample.head;
    read_credentials(task, &head->identity);
    if (!((unfiltered_lanes | overflowed_lanes) & lane_bit) && !is_wanted(WANTED_PID(pid), lane_bit) &&
        !is_wanted(WANTED_USER(head->identity.uid), lane_bit) &&
        !is_wanted(WANTED_USER(head->identity.container_owner), lane_bit))
        return 0;
    head->weight = weigh(context, cookie, &head->identity);
    if (!head->weight)
        return 0;

    Loop loop = {.context = context, .scratch = s, .task = task};
    begin_sample(s, task, pid);
    head->lane = lane;
    head->identity.cgroup_id = bpf_get_current_cgroup_id();
    bpf_get_current_comm(head->comm, sizeof(head->comm));
    if (has_user_stack(task, head))
        copy_user_stack(&loop);

    if (send_head(&loop, bpf_get_stack(context, s->sample.kernel_frames, sizeof(s->sample.kernel_frames), 0)))
        __sync_fetch_and_add(&lost[lane], 1);
    else if (head->n_pieces)
        announce(task, s);
    return 0;
}

/* The daemon would learn of a short-lived child too late to ask for it. As tp_btf, this would have libbpf
 * parse the kernel's types a second time. */
SEC("raw_tp/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child) {
    __u64 parent_key = WANTED_PID(own_pid_of(parent));
    Wanted *entry = bpf_map_lookup_elem(&wanted, &parent_key);

    if (!entry || !entry->children_lanes)
        return 0;

    __u64 child_key = WANTED_PID(own_pid_of(child));
    Wanted inherited = {entry->children_lanes, entry->children_lanes};
    if (child_key != parent_key && bpf_map_update_elem(&wanted, &child_key, &inherited, BPF_ANY))
        overflowed_lanes |= inherited.lanes;
    return 0;
}

/* Run by the daemon. It takes microseconds, where reading /proc/kallsyms takes a tenth of a second. */
SEC("syscall")
int name_address(void *context) {
    static const char format[] = "%pS";
    __u64 address = asked_address;

    return bpf_snprintf(answered_name, sizeof(answered_name), format, &address, sizeof(address)) <= 0;
}
