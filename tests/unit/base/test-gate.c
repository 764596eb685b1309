#include <criterion/criterion.h>

#include "base/gate.h"

typedef struct Visitor {
    Ticket ticket;
    unsigned n_calls;
} Visitor;

static void on_admitted(Ticket *ticket) {
    CONTAINER_OF(ticket, Visitor, ticket)->n_calls++;
}

Test(gate, holds_back_the_ticket_after_the_limit_and_admits_in_order) {
    Gate gate = {.user_limit = 2};
    Visitor visitors[5], stranger = {};

    for (size_t i = 0; i < ELEMENTSOF(visitors); i++) {
        visitors[i] = (Visitor){.ticket.admitted = on_admitted};
        cr_assert_eq(gate_enter(&gate, 7, &visitors[i].ticket), i < 2);
    }
    cr_assert_eq(gate_enter(&gate, 8, &stranger.ticket), 1);

    /* One that gives up makes no room. */
    ticket_return(&visitors[2].ticket);
    cr_assert(ticket_is_waiting(&visitors[3].ticket));

    ticket_return(&visitors[0].ticket);
    cr_assert_eq(visitors[3].n_calls, 1);
    cr_assert_not(ticket_is_waiting(&visitors[3].ticket));
    cr_assert(ticket_is_waiting(&visitors[4].ticket));

    ARRAY_FOREACH(visitor, visitors)
        ticket_return(&visitor->ticket);
    ticket_return(&stranger.ticket);
    cr_assert_eq(visitors[2].n_calls, 0);
    gate_deinit(&gate);
}
