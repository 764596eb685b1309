#include "daemon/server/pace.h"
#include "base/timer.h"

/* A user who has been quiet may use this much without a rest. */
#define BURST_NS (50 * NS_PER_MS)

typedef struct Pace {
    size_t n_refs;
    IdMap *paces;
    uint32_t user;
    struct event *timer;
    List line;
    uint64_t rested_ns; /* when the turns so far are paid for */
} Pace;

static void pace_unref(Pace *pace) {
    if (!pace || --pace->n_refs)
        return;
    idmap_remove(pace->paces, pace->user);
    event_drop(&pace->timer);
    free(pace);
}

DEFINE_CLEANUP(Pace *, pace_unref);

static void on_timer(int fd, short what, void *userdata) {
    _cleanup_(pace_unrefp) Pace *pace = userdata;
    Turn *turn = LIST_HEAD_ITEM(&pace->line, Turn, link);
    uint64_t start_ns = monotonic_ns();

    pace->n_refs++;
    if (!turn)
        return;
    list_remove(&pace->line, &turn->link);
    turn->run(turn);

    /* By the wall clock, since opening and closing timers mostly waits for the kernel. */
    pace->rested_ns =
        MAX(pace->rested_ns, start_ns - MIN(start_ns, 2 * BURST_NS)) + 2 * (monotonic_ns() - start_ns);
    if (pace->line.n)
        timer_arm_at(pace->timer, pace->rested_ns);
}

int turn_join(Turn *turn, struct event_base *loop, IdMap *paces, uint32_t user) {
    Pace *known = idmap_get(paces, user);

    if (known) {
        known->n_refs++;
        turn->pace = known;
        return 0;
    }

    _cleanup_(pace_unrefp) Pace *pace = malloc(sizeof(*pace));
    if (!pace)
        return -ENOMEM;
    *pace = (Pace){.n_refs = 1, .paces = paces, .user = user, .timer = evtimer_new(loop, on_timer, pace)};
    if (!pace->timer || idmap_put(paces, user, pace) < 0)
        return -ENOMEM;
    turn->pace = TAKE_PTR(pace);
    return 0;
}

void turn_leave(Turn *turn) {
    if (turn->pace)
        list_remove(&turn->pace->line, &turn->link);
    pace_unref(TAKE_PTR(turn->pace));
}

void turn_request(Turn *turn) {
    Pace *pace = turn->pace;

    if (list_contains(&pace->line, &turn->link))
        return;
    list_append(&pace->line, &turn->link);
    if (pace->line.n == 1)
        timer_arm_at(pace->timer, pace->rested_ns);
}
