/* Spends its time on known lines of inlined functions, below a call that is its caller's last instruction. */
#include <stdlib.h>
#include <time.h>

#define INLINE static inline __attribute__((always_inline))
#define FRAME static __attribute__((noinline))

INLINE void inner(void) {
#line 100 "inner.h"
    __asm__ volatile(".rept 4096\nnop\n.endr");
}

INLINE void middle(void) {
    for (int i = 0; i < 10000; i++)
#line 200 "middle.h"
        inner();
}

FRAME __attribute__((noreturn)) void spin(void) {
    while (clock() < CLOCKS_PER_SEC / 4)
#line 300 "inlined.c"
        middle();
    _Exit(0);
}

INLINE void leave(void) {
#line 400
    spin();
}

FRAME void ends_in_call(void) {
#line 500
    leave();
}

int main(void) {
#line 600
    ends_in_call();
}
