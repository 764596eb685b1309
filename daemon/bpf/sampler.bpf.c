/* The sampler. On a timer's interrupt it copies a wanted task's registers, kernel stack and live user stack
 * to this CPU's ring. Which tasks are wanted, and who may see them, is the daemon's business. */
#include <linux/bpf.h>

#include "daemon/bpf/arch.bpf.h"
#include "daemon/bpf/go.bpf.h"
#include "daemon/bpf/identity.bpf.h"
#include "daemon/bpf/shared.h"

#include <bpf/bpf_tracing.h>

#define PAGE_BYTES 4096UL
#define NS_PER_SEC 1000000000UL
/* What is copied of a stack whose top is unknown, and at least of one that is over the budget. */
#define BOUNDED_COPY_BYTES (32 * 1024UL)
#define POOR_COPY_BYTES (2 * 1024UL)
/* The kernel puts a signal's frame this close to the top of the signal stack. */
#define SIGNAL_FRAME_MAX_WORDS 2048
/* Unused budget accrues for this share of a second. */
#define BURST_DIVISOR 32

/* The helpers that read a task are only open to programs under a GPL-compatible licence. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

typedef struct Budget {
    __u64 refilled_ns, bytes;
} Budget;

typedef struct Scratch {
    struct {
        Part part;
        SampleHead head;
        __u64 kernel_frames[KERNEL_FRAMES_MAX];
    } sample;
    struct {
        Part part;
        __u64 words[PIECE_MAX_BYTES / 8];
    } piece;
    /* The state of the loops. In a map, the verifier need not follow its values. */
    __u64 at, end, page_wise_until, found;
    GoStacks go;
} Scratch;

typedef struct Loop {
    void *context;
    Scratch *scratch;
    __u64 signal_stack, signal_stack_size;
} Loop;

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
DEFINE_MAP(scratches, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, Scratch, 1);

__u64 budget_bytes_per_sec; /* for each user on each CPU */
__u64 unfiltered_lanes;     /* they want every task */
__u64 overflowed_lanes;     /* likewise, because `wanted` was full */
__u64 lost[LANES_MAX];

static __always_inline int is_wanted(__u64 key, __u64 lane_bit) {
    Wanted *entry = bpf_map_lookup_elem(&wanted, &key);

    return entry && (entry->lanes & lane_bit);
}

/* Returns how many of these bytes the user may have. */
static __always_inline __u64 spend_budget(__u32 user, __u64 now_ns, __u64 size) {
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

static __always_inline long send_piece(Loop *loop, PartKind kind, __u64 size) {
    Scratch *s = loop->scratch;

    barrier_var(size);
    if (size > PIECE_MAX_BYTES)
        return 1;
    s->piece.part = (Part){s->sample.part.time_ns, s->at, kind, size};
    if (bpf_perf_event_output(loop->context, &rings, BPF_F_CURRENT_CPU, &s->piece, sizeof(Part) + size)) {
        s->sample.head.copy_end = COPY_RING_FULL;
        return 1;
    }
    s->sample.head.n_pieces++;
    return 0;
}

/* Reads as much as a piece holds. If that meets a page that is not in memory, it goes over the same range
 * again page by page, and leaves a hole for each such page. */
static long copy_step(__u32 index, Loop *loop) {
    Scratch *s = loop->scratch;
    __u64 page_rest = PAGE_BYTES - s->at % PAGE_BYTES;
    __u64 size = s->at < s->page_wise_until ? page_rest : page_rest + PIECE_MAX_BYTES - PAGE_BYTES;

    if (s->at >= s->end)
        return 1;
    if (size > s->end - s->at)
        size = s->end - s->at;
    barrier_var(size);
    if (size > PIECE_MAX_BYTES)
        return 1;

    if (bpf_probe_read_user(s->piece.words, size, (void *)s->at) == 0) {
        if (send_piece(loop, PART_STACK, size))
            return 1;
    } else if (size > page_rest) {
        s->page_wise_until = s->at + size;
        return 0;
    }
    s->at += size;
    return 0;
}

static __always_inline void copy_range(Loop *loop, __u64 sp, __u64 top) {
    Scratch *s = loop->scratch;
    __u64 start = sp - RED_ZONE_BYTES;
    __u64 size =
        spend_budget(identity_account(&s->sample.head.identity), s->sample.part.time_ns, top - start);

    if (size < top - start)
        s->sample.head.copy_end = COPY_OVER_BUDGET;
    s->at = start;
    s->end = start + size;
    s->page_wise_until = 0;
    bpf_loop(PIECES_MAX, copy_step, loop, 0);
}

/* Each link is three words: its address, the next one's, and a return address. */
static long link_step(__u32 index, Loop *loop) {
    Scratch *s = loop->scratch;
    __u64 i = index;

    barrier_var(i);
    if (i >= FRAME_LINKS_MAX)
        return 1;

    __u64 *link = &s->piece.words[3 * i];
    link[0] = s->at;
    if (bpf_probe_read_user(link + 1, 16, (void *)s->at))
        return 1;
    s->found = i + 1;
    s->at = link[1];
    return link[1] == 0 || link[1] == link[0];
}

/* Looks for the ucontext, which names the signal stack that it lies on, from the top down. */
static long signal_frame_step(__u32 index, Loop *loop) {
    __u64 at = ((loop->signal_stack + loop->signal_stack_size) & ~7UL) - (index + 3) * 8UL, words[3];

    if (at < loop->signal_stack)
        return 1;
    if (bpf_probe_read_user(words, sizeof(words), (void *)at) || words[0] != loop->signal_stack ||
        words[2] != loop->signal_stack_size)
        return 0;
    bpf_probe_read_user(&loop->scratch->found, 8, (void *)(at + UCONTEXT_STACK_TO_SP_BYTES));
    return 1;
}

static __always_inline __u64 nearer_top(__u64 sp, __u64 top, __u64 candidate) {
    return candidate > sp && candidate - sp <= STACK_COPY_MAX_BYTES && (!top || candidate < top) ? candidate
                                                                                                 : top;
}

static __always_inline void copy_goroutine(Loop *loop) {
    Scratch *s = loop->scratch;
    __u64 sp = s->go.resume_sp, top = nearer_top(sp, 0, s->go.resume_top);

    s->sample.head.resume_sp = sp;
    s->sample.head.resume_pc = s->go.resume_pc;
    if (!top)
        s->sample.head.copy_end = COPY_TOP_UNKNOWN;
    copy_range(loop, sp, top ? top : sp + BOUNDED_COPY_BYTES);
}

static __always_inline void copy_user_stack(void *context, Scratch *s, struct task_struct *task) {
    SampleHead *head = &s->sample.head;
    Loop loop = {context, s, task->sas_ss_sp, task->sas_ss_size};
    __u64 sp = head->pt_regs[PT_REGS_SP_WORD], signal_top = loop.signal_stack + loop.signal_stack_size;

    bpf_probe_read_user(head->code, sizeof(head->code), (void *)head->pt_regs[PT_REGS_PC_WORD]);
    head->copy_end = COPY_AT_TOP;
    if (sp > loop.signal_stack && nearer_top(sp, 0, signal_top)) {
        copy_range(&loop, sp, signal_top);
        s->found = 0;
        bpf_loop(SIGNAL_FRAME_MAX_WORDS, signal_frame_step, &loop, 0);
        sp = s->found;
        if (!sp || head->copy_end != COPY_AT_TOP)
            return;
    }

    s->go = (GoStacks){};
    go_find_stacks(THREAD_POINTER(task), sp, &s->go);

    /* The entry code may still have its stack pointer at start_stack, or just above it. */
    __u64 top = nearer_top(sp, nearer_top(sp, 0, task->mm->start_stack + 16), THREAD_POINTER(task));
    if (s->go.top)
        top = nearer_top(sp, 0, s->go.top);
    if (!top)
        head->copy_end = COPY_TOP_UNKNOWN;
    copy_range(&loop, sp, top ? top : sp + BOUNDED_COPY_BYTES);

    if (s->go.resume_sp && head->copy_end == COPY_AT_TOP)
        copy_goroutine(&loop);
    else if (head->copy_end == COPY_TOP_UNKNOWN || (s->go.needs_links && head->copy_end == COPY_AT_TOP)) {
        head->copy_end = COPY_TOP_UNKNOWN;
        s->at = head->pt_regs[PT_REGS_FP_WORD];
        s->found = 0;
        bpf_loop(FRAME_LINKS_MAX, link_step, &loop, 0);
        if (s->found)
            send_piece(&loop, PART_LINKS, s->found * 24);
    }
}

SEC("perf_event")
int on_timer(void *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 lane = bpf_get_attach_cookie(context), lane_bit = 1ULL << (lane % LANES_MAX);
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

    s->sample.part.time_ns = bpf_ktime_get_ns();
    head->process_start_ns = task->group_leader->start_time;
    head->pid = pid;
    head->tid = read_pids(task, &head->identity);
    head->lane = lane;
    head->copy_end = COPY_NO_USER_STACK;
    head->n_pieces = 0;
    head->resume_sp = 0;
    bpf_get_current_comm(head->comm, sizeof(head->comm));
    bpf_probe_read_kernel(head->pt_regs, PT_REGS_WORDS * 8, (void *)bpf_task_pt_regs(task));

    /* While exec builds a new address space, start_code is 0 and the registers are still the old program's.
     */
    if (!(task->flags & (PF_KTHREAD | PF_IO_WORKER)) && task->mm && task->mm->start_code &&
        head->pt_regs[PT_REGS_PC_WORD])
        copy_user_stack(context, s, task);

    __u64 size = bpf_get_stack(context, s->sample.kernel_frames, sizeof(s->sample.kernel_frames), 0);
    if (size > sizeof(s->sample.kernel_frames))
        size = 0;
    head->n_kernel_frames = size / 8;
    s->sample.part.kind = PART_HEAD;
    s->sample.part.size = sizeof(*head) + size;
    if (bpf_perf_event_output(context, &rings, BPF_F_CURRENT_CPU, &s->sample,
                              sizeof(Part) + sizeof(*head) + size))
        __sync_fetch_and_add(&lost[lane % LANES_MAX], 1);
    return 0;
}

/* The daemon would learn of a short-lived child too late to ask for it. */
SEC("tp_btf/sched_process_fork")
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
