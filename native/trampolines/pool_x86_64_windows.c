/* Trampolines for Windows on x86-64. They change only r10, r11 and the flags.
 *
 * Without an assembler, a DLL cannot give code unwind entries. So the pool is written once, when it
 * is first needed, and only then made executable.
 *
 *     | stack arguments        |
 *     | caller's shadow space  |
 *     | return to the caller   |
 *     | caller's rbp           | <- rbp
 *     | shadow space           |
 *     | return to the slot     | <- rsp at the target, if there are no stack arguments
 *     | padding                |
 *     | stack arguments, again |
 *     | shadow space           |
 *     | return to the slot     | <- rsp at the target otherwise
 */
#include "trampolines/pool.h"

#include "os/system_windows.h"

#include <string.h>

#include "base/errors.h"
#include "os/os.h"
#include "registry/generated_code.h"

enum { PUSHED = 1, FRAMED = 4, RESERVED = 8, CALLED = 14, LEFT = 15 }; /* places in a slot */
enum { SHADOW_BYTES = 32, PAGE_BYTES = 4096 };

typedef struct {
    uint8_t slots[JP_SLOT_COUNT][JP_SLOT_BYTES];
    uint8_t copier[PAGE_BYTES];
} pool_code;

/* One block, since instructions and unwind entries reach only 32 bits far. */
typedef struct {
    pool_code code;
    jp_route routes[JP_SLOT_COUNT];
    jp_stack_arguments arguments[JP_SLOT_COUNT];
    RUNTIME_FUNCTION functions[JP_SLOT_COUNT + 1];
    uint8_t slot_unwinding[8], copier_unwinding[8];
} pool_block;

#define BYTE_OF(value, number) (uint8_t)((value) >> 8 * (number) & 0xff)

/* The distance to a field of a slot's entry in a table, from the return address into that slot. */
#define DISTANCE(field) (offsetof(pool_block, field) - CALLED)
#define TO(field)                                                                                  \
    BYTE_OF(DISTANCE(field), 0), BYTE_OF(DISTANCE(field), 1), BYTE_OF(DISTANCE(field), 2), 0

_Static_assert(sizeof(pool_block) < 1 << 24, "a distance has three bytes");

/* clang-format off */
static const uint8_t SLOT[JP_SLOT_BYTES] = {
    0x55,                             /* push rbp */
    0x48, 0x89, 0xe5,                 /* mov rbp, rsp */
    0x48, 0x83, 0xec, SHADOW_BYTES,   /* sub rsp, 32 */
    0xff, 0x15, TO(routes[0].callee), /* call [rip + callee] */
    0xc9,                             /* leave */
    0xc3,                             /* ret */
};

/* A slot calls this in place of a target that has stack arguments. It leaves by a jump, so the
 * target returns straight to the slot, as the processor predicts and a shadow stack demands. Pushes
 * touch each guard page in turn. No argument here is aligned to more than a word. */
static const uint8_t COPIER[] = {
    0x4c, 0x8b, 0x1c, 0x24,                   /* mov r11, [rsp] */
    0x4d, 0x8b, 0x93, TO(arguments[0].words), /* mov r10, [r11 + words] */
    0x50,                                     /* push rax, as padding */
    0x42, 0xff, 0x74, 0xd5, 8 + SHADOW_BYTES, /* again: push [rbp + 8 * r10 + 40] */
    0x49, 0xff, 0xca,                         /* dec r10 */
    0x7f, 0xf6,                               /* jg again */
    0x48, 0x83, 0xec, SHADOW_BYTES,           /* sub rsp, 32 */
    0x41, 0x53,                               /* push r11 */
    0x41, 0xff, 0xa3, TO(routes[0].target),   /* jmp [r11 + target] */
};

/* As UNWIND_INFO: the version, the prologue's size, the number of steps and the frame register; then
 * the steps, last first, each after the place where it ends. */
enum { VERSION = 1, RBP = 5, PUSH_RBP = RBP << 4, ALLOCATE_WORD = 2, SET_FRAME = 3 };
static const uint8_t SLOT_UNWINDING[] = {
    VERSION, FRAMED, 2, RBP,
    FRAMED, SET_FRAME,
    PUSHED, PUSH_RBP,
};
/* It borrows the slot's rbp, and its return address lies a word above rbp - 48. */
static const uint8_t COPIER_UNWINDING[] = {
    VERSION, 0, 2, RBP | (SHADOW_BYTES + 16),
    0, SET_FRAME,
    0, ALLOCATE_WORD,
};
/* clang-format on */

const jitprof_rule jp_trampoline_rules[2][JP_SLOT_RULE_COUNT] = {
    /* These hold even under a target that does not say where it saved rbp. */
    {{0, 8, JITPROF_SP, 0, 0},
     {PUSHED, 16, JITPROF_SP, 16, 0},
     {RESERVED, 16 + SHADOW_BYTES, JITPROF_SP, 16, 0},
     {LEFT, 8, JITPROF_SP, 0, 0}},
    {{0, 8, JITPROF_SP, 0, 0},
     {PUSHED, 16, JITPROF_SP, 16, 0},
     {FRAMED, 16, JITPROF_FP, 16, 0},
     {LEFT, 8, JITPROF_SP, 0, 0}},
};

jp_route *jp_trampoline_routes;
jp_stack_arguments *jp_trampoline_arguments;
const uint8_t (*jp_trampoline_pool)[JP_SLOT_BYTES];
const uint8_t *jp_trampoline_copy_arguments;

/* For the copier and closed slots. A table of rules for them all would be larger than the pool. */
static intptr_t find_caller(const jitprof_registers *at, jitprof_saved *saved, void *copier) {
    if (at->ip >= (uintptr_t)copier)
        return at->fp ? (intptr_t)(at->fp - SHADOW_BYTES - at->sp) : JITPROF_UNKNOWN;
    uintptr_t place = at->ip % JP_SLOT_BYTES;
    if (place < PUSHED || place >= LEFT)
        return 8;
    saved->fp = 16;
    if (place < FRAMED)
        return 16;
    return at->fp ? (intptr_t)(at->fp + 16 - at->sp) : JITPROF_UNKNOWN;
}

static void write_pool(pool_block *pool) {
    for (DWORD slot = 0; slot < JP_SLOT_COUNT; slot++) {
        memcpy(pool->code.slots[slot], SLOT, sizeof SLOT);
        pool->functions[slot] =
            (RUNTIME_FUNCTION){.BeginAddress = slot * JP_SLOT_BYTES,
                               .EndAddress = (slot + 1) * JP_SLOT_BYTES,
                               .UnwindData = offsetof(pool_block, slot_unwinding)};
    }
    memcpy(pool->code.copier, COPIER, sizeof COPIER);
    pool->functions[JP_SLOT_COUNT] =
        (RUNTIME_FUNCTION){.BeginAddress = offsetof(pool_code, copier),
                           .EndAddress = offsetof(pool_code, copier) + sizeof COPIER,
                           .UnwindData = offsetof(pool_block, copier_unwinding)};
    memcpy(pool->slot_unwinding, SLOT_UNWINDING, sizeof SLOT_UNWINDING);
    memcpy(pool->copier_unwinding, COPIER_UNWINDING, sizeof COPIER_UNWINDING);
}

/* Tells the processor, the system's unwinder and ours. */
static int publish(pool_block *pool) {
    DWORD before;
    if (!VirtualProtect(&pool->code, sizeof pool->code, PAGE_EXECUTE_READ, &before))
        return jp_fail("trampolines need executable memory, which Windows refuses (error %lu)",
                       GetLastError());
    FlushInstructionCache(GetCurrentProcess(), &pool->code, sizeof pool->code);
    if (!RtlAddFunctionTable(pool->functions, JP_SLOT_COUNT + 1, (DWORD64)pool))
        return jp_fail("out of memory");
    jitprof_code code = {.address = &pool->code,
                         .size = sizeof pool->code,
                         .name = "jp_trampoline_pool",
                         .hook = find_caller,
                         .hook_data = pool->code.copier};
    if (jp_code_register(&code, &(jp_code_extras){.is_plumbing = true, .was_found = true}))
        return 0;
    RtlDeleteFunctionTable(pool->functions);
    return -1;
}

int jp_trampoline_prepare_pool(void) {
    if (jp_trampoline_pool)
        return 0;
    pool_block *pool = jp_pages_map(sizeof *pool);
    if (!pool)
        return jp_fail("out of memory");
    write_pool(pool);
    if (publish(pool)) {
        jp_pages_unmap(pool, sizeof *pool);
        return -1;
    }
    jp_trampoline_routes = pool->routes;
    jp_trampoline_arguments = pool->arguments;
    jp_trampoline_copy_arguments = pool->code.copier;
    jp_trampoline_pool = pool->code.slots;
    return 0;
}
