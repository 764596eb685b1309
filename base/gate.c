#include "base/gate.h"

typedef struct Line {
    Gate *gate;
    uint32_t user;
    size_t n_admitted;
    List waiting;
} Line;

void gate_deinit(Gate *gate) {
    assert(gate->lines.n == 0);
    idmap_deinit(&gate->lines);
}

int gate_enter(Gate *gate, uint32_t user, Ticket *ticket) {
    Line *line = idmap_get(&gate->lines, user);

    assert(!ticket->line && gate->user_limit > 0);
    if (!line) {
        line = malloc(sizeof(*line));
        if (!line || idmap_put(&gate->lines, user, line) < 0) {
            free(line);
            return -ENOMEM;
        }
        *line = (Line){.gate = gate, .user = user};
    }

    ticket->line = line;
    if (line->n_admitted >= gate->user_limit) {
        list_append(&line->waiting, &ticket->link);
        return 0;
    }
    line->n_admitted++;
    return 1;
}

bool ticket_is_waiting(const Ticket *ticket) {
    return ticket->line && list_contains(&ticket->line->waiting, &ticket->link);
}

void ticket_return(Ticket *ticket) {
    bool was_waiting = ticket_is_waiting(ticket);
    Line *line = TAKE_PTR(ticket->line);

    if (!line)
        return;

    Ticket *next = LIST_HEAD_ITEM(&line->waiting, Ticket, link);
    if (was_waiting)
        list_remove(&line->waiting, &ticket->link);
    else if (next) {
        list_remove(&line->waiting, &next->link);
        next->admitted(next);
    } else if (--line->n_admitted == 0)
        free(idmap_remove(&line->gate->lines, line->user));
}
