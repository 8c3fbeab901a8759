/* What the child of a fork does about the state that it has copied from its parent.
 *
 * A fork waits for every jp_os_lock, so what those guard is consistent in the child. Anything else
 * may be half-way through a change, by a thread that the child does not have: drop it, and do not
 * free it. Before fork returns, the child does the following, in this order:
 *
 * 1. It unlocks the core's heap and makes every lock anew.
 * 2. It calls each JP_CALL_ON_FORK function. They run in no fixed order, and see the parent's
 *    state, so none may wait for the registry's readers: those are the parent's threads.
 * 3. It zeroes each JP_ZERO_ON_FORK variable.
 *
 * Both macros go at file level. They do nothing on Windows. */
#ifndef JP_FORK_H
#define JP_FORK_H

#include <stddef.h>

#include "base/platform.h"

typedef struct jp_fork_reset {
    void (*function)(void); /* or NULL */
    void *state;            /* or NULL */
    size_t size;
    struct jp_fork_reset *next;
} jp_fork_reset;

/* For the macros, while the library loads. It keeps `reset`. */
void jp_fork_add(jp_fork_reset *reset);

#define JP_ON_FORK(name, ...)                                                                      \
    static jp_fork_reset fork_reset_##name = {__VA_ARGS__};                                        \
    JP_AT_LOAD(add_fork_reset_##name) {                                                            \
        jp_fork_add(&fork_reset_##name);                                                           \
    }                                                                                              \
    extern int jp_fork_takes_a_semicolon

#define JP_CALL_ON_FORK(name) JP_ON_FORK(name, .function = name)
#define JP_ZERO_ON_FORK(name) JP_ON_FORK(name, .state = &name, .size = sizeof name)

#endif
