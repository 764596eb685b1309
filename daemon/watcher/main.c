/* profd-watcher: looks at one session's threads at each tick. Reading another process's memory can wait for
 * that process's user, so it is a helper that the daemon can abandon.
 *
 * It keeps its own time. A pass stands for every tick since the one before, so the shares stay true when it
 * is late, or leaves ticks out to stay within its part of a CPU. */
#include <signal.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/helper/watcher-protocol.h"
#include "daemon/watcher/iterator.h"
#include "proto/channel.h"

/* It uses at most this part of one CPU. */
#define DUTY_DIVISOR 4
/* A pass that is later than this by no choice of its own says nothing of the time before. */
#define LATE_MAX_NS NS_PER_SEC
/* Others can change a thread's cgroup and dumpability while it sleeps. Only a whole pass sees that. */
#define THOROUGH_INTERVAL_NS (100 * NS_PER_MS)
#define REPLY_MAX_BYTES (48 * MIB)

typedef struct Watcher {
    Iterator iterator;
    uint64_t sequence;
    uint64_t next_tick_ns; /* the first that no pass stands for yet; or 0 */
    uint64_t rested_ns, thorough_ns;
} Watcher;

static int prepare(void *userdata, HelperCall *call) {
    return iterator_load(&((Watcher *)userdata)->iterator);
}

static int census(void *userdata, HelperCall *call) {
    Iterator *iterator = &((Watcher *)userdata)->iterator;

    int r = iterator_load(iterator);
    if (r < 0)
        return r;
    iterator->pass->uid = cursor_u32(&call->request);
    return iterator_census(iterator, REPLY_MAX_BYTES, &call->reply);
}

static void sleep_until(uint64_t time_ns) {
    struct timespec time = {(time_t)(time_ns / NS_PER_SEC), (long)(time_ns % NS_PER_SEC)};

    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
        continue;
}

static int make_pass(Watcher *watcher, uint64_t weight, WatchReply *reply, Buffer *out) {
    uint64_t start_ns = monotonic_ns(), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    watcher->iterator.pass->weight = weight;
    watcher->iterator.pass->is_thorough = start_ns - watcher->thorough_ns >= THOROUGH_INTERVAL_NS;
    if (watcher->iterator.pass->is_thorough)
        watcher->thorough_ns = start_ns;
    int r = iterator_watch(&watcher->iterator, REPLY_MAX_BYTES, out);

    watcher->rested_ns = start_ns + DUTY_DIVISOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    reply->n_passes++;
    reply->n_ticks += weight;
    reply->n_missed += r == -EFBIG ? weight : 0;
    return r == -EFBIG ? 0 : r;
}

/* On a tick, so that the passes stay evenly spaced. */
static uint64_t next_pass_ns(const Watcher *watcher, uint64_t period_ns) {
    uint64_t rest_ns = MAX(watcher->rested_ns, watcher->next_tick_ns) - watcher->next_tick_ns;

    return watcher->next_tick_ns + (rest_ns + period_ns - 1) / period_ns * period_ns;
}

static int follow_ticks(Watcher *watcher, const WatchRequest *request, WatchReply *reply, Buffer *out) {
    uint64_t start_ns = monotonic_ns(), period_ns = NS_PER_SEC / request->frequency, due_ns;
    int r = 0;

    watcher->next_tick_ns = watcher->next_tick_ns ?: start_ns + period_ns / 2;
    /* A watcher before this one has died, or a job has failed. */
    if (request->next_tick_ns && request->next_tick_ns < watcher->next_tick_ns)
        reply->n_missed = (watcher->next_tick_ns - request->next_tick_ns) / period_ns;

    while (r >= 0 && (due_ns = next_pass_ns(watcher, period_ns)) < start_ns + WATCH_JOB_NS) {
        sleep_until(due_ns);

        uint64_t now_ns = monotonic_ns(), n_ticks = (now_ns - watcher->next_tick_ns) / period_ns + 1,
                 n_missed = now_ns - due_ns > LATE_MAX_NS ? n_ticks - 1 : 0;
        watcher->next_tick_ns += n_ticks * period_ns;
        reply->n_missed += n_missed;
        r = make_pass(watcher, n_ticks - n_missed, reply, out);
    }
    if (!reply->n_passes)
        sleep_until(start_ns + WATCH_JOB_NS / 2);
    reply->next_tick_ns = watcher->next_tick_ns;
    return r;
}

static int watch(void *userdata, HelperCall *call) {
    Watcher *watcher = userdata;
    WatchRequest request;
    WatchReply reply = {};

    cursor_read(&call->request, &request, sizeof(request));
    int r = iterator_load(&watcher->iterator);
    if (r >= 0)
        r = iterator_set_pids(&watcher->iterator, call->request.at, call->request.left / sizeof(uint32_t));
    if (r < 0)
        return r;

    Pass *pass = watcher->iterator.pass;
    if (request.sequence != watcher->sequence + 1 || !pass->number)
        iterator_forget(&watcher->iterator);
    pass->budget_bytes = request.budget_bytes;
    pass->mode = request.mode;
    watcher->sequence = request.sequence;

    buffer_put(&call->reply, &reply, sizeof(reply));
    if (request.frequency)
        r = follow_ticks(watcher, &request, &reply, &call->reply);
    else {
        sleep_until(watcher->rested_ns);
        r = make_pass(watcher, 1, &reply, &call->reply);
    }
    if (!call->reply.failed)
        memcpy(call->reply.bytes, &reply, sizeof(reply));
    return r;
}

int main(void) {
    static HelperHandler *const handlers[WATCHER_OPERATION_COUNT] = {
        [WATCHER_PREPARE] = prepare,
        [WATCHER_WATCH] = watch,
        [WATCHER_CENSUS] = census,
    };
    Watcher watcher = {};

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* With slack, its ticks would fall together with the timers of the threads that it watches. */
    prctl(PR_SET_TIMERSLACK, 1);

    int r = channel_serve(handlers, ELEMENTSOF(handlers), &watcher);
    iterator_deinit(&watcher.iterator);
    if (r < 0)
        log_error_errno(r, "Cannot talk to profd, which alone runs this program: %m");
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
