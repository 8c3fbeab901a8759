/* What the assembly of every ABI provides, and the tables that steer it.
 *
 * But for Windows, the pool is ordinary code in the library, so no page is ever made executable and
 * the system's unwinder knows it. Each slot makes its own call: the return address tells which one
 * is running.
 */
#ifndef JP_TRAMPOLINES_POOL_H
#define JP_TRAMPOLINES_POOL_H

#define JP_SLOT_COUNT 131072

/* Of an entry in each table. */
#define JP_ENTRY_BYTES 16

#ifdef __aarch64__
#define JP_SLOT_BYTES 32
#define JP_SLOT_RULE_COUNT 3
#else
/* Each slot is then as far from its entries as any other, so all are the same bytes. */
#define JP_SLOT_BYTES JP_ENTRY_BYTES
#define JP_SLOT_RULE_COUNT 4
#endif

#ifndef __ASSEMBLER__

#include <stdint.h>

#include "base/platform.h"
#include "include/jitprof.h"

/* Closing leaves a slot's two entries as they are, for a call that has only just entered it. */
typedef struct {
    const void *callee; /* the target, or jp_trampoline_copy_arguments on the way to it */
    const void *target;
} jp_route;

typedef struct {
    uintptr_t words; /* rounded up to the alignment, so an even number */
    uintptr_t alignment_mask;
} jp_stack_arguments;

#ifdef JP_ON_WINDOWS

/* The four below are NULL until this has succeeded. It returns 0, or fails as jp_fail does. */
int jp_trampoline_prepare_pool(void);

extern jp_route *jp_trampoline_routes;
extern jp_stack_arguments *jp_trampoline_arguments;
extern const uint8_t (*jp_trampoline_pool)[JP_SLOT_BYTES];
extern const uint8_t *jp_trampoline_copy_arguments;

#else

static inline int jp_trampoline_prepare_pool(void) {
    return 0;
}

extern jp_route jp_trampoline_routes[JP_SLOT_COUNT];
extern jp_stack_arguments jp_trampoline_arguments[JP_SLOT_COUNT];

extern const uint8_t jp_trampoline_pool[JP_SLOT_COUNT][JP_SLOT_BYTES];
extern const uint8_t jp_trampoline_copy_arguments[];

#endif

/* A slot's rules, without and with arguments on the stack. */
extern const jitprof_rule jp_trampoline_rules[2][JP_SLOT_RULE_COUNT];

#endif
#endif
