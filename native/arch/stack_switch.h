/* Calling a function where it cannot overflow a sampled thread's stack. Handler-safe. */
#ifndef JP_ARCH_STACK_SWITCH_H
#define JP_ARCH_STACK_SWITCH_H

/* `top` is aligned to 16 bytes. The unwind data leads a debugger back to the caller's stack. */
void jp_call_on_stack(void (*function)(void *), void *argument, void *top);

#endif
