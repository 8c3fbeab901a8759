/* The sampler's thread has a stack of its own, and Windows forbids switching to another. */
#include "arch/stack_switch.h"

void jp_call_on_stack(void (*function)(void *), void *argument, void *top) {
    (void)top;
    function(argument);
}
