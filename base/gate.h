/* Lets each user have only so many things under way. The others wait for their turn, in order. */
#pragma once

#include "base/idmap.h"
#include "base/list.h"

/* Starts zeroed, but for the limit. */
typedef struct Gate {
    size_t user_limit;
    IdMap lines; /* by user, while that has a ticket */
} Gate;

/* Starts zeroed, but for the callback. */
typedef struct Ticket {
    /* For one that had to wait, from within the ticket_return() that made room. */
    void (*admitted)(struct Ticket *ticket);
    struct Line *line;
    Link link;
} Ticket;

/* Asserts that every ticket was returned. */
void gate_deinit(Gate *gate);

/* Returns 1 if the ticket is admitted at once, 0 if it waits, or -ENOMEM. */
int gate_enter(Gate *gate, uint32_t user, Ticket *ticket);
bool ticket_is_waiting(const Ticket *ticket);
/* Whether it waits, was admitted, or never entered. */
void ticket_return(Ticket *ticket);
