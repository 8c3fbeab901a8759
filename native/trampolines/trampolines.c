/* Hands out the slots of the pool, each as a region that shows as its function. */
#include "base/errors.h"
#include "include/jitprof.h"
#include "os/os.h"
#include "registry/functions.h"
#include "registry/generated_code.h"
#include "trampolines/pool.h"

enum {
    WORD = sizeof(uintptr_t),
    USUAL_ALIGNMENT = 16,
    LARGEST_ALIGNMENT = 1024,   /* padding must not step over a stack's guard page */
    MOST_STACK_BYTES = 1 << 20, /* any more is a mistake, such as a negative number */
    NO_SLOT = JP_SLOT_COUNT,
};

_Static_assert(sizeof(jp_route) == JP_ENTRY_BYTES && sizeof(jp_stack_arguments) == JP_ENTRY_BYTES,
               "a slot finds its entries at a fixed distance");

/* Under JP_LOCK_TRAMPOLINES. A call may outlast its trampoline, and would take the name of the
 * slot's next one. So slots wait in a queue, behind all those that were never used. */
static struct {
    jitprof_region *regions[JP_SLOT_COUNT];
    uint32_t queue[JP_SLOT_COUNT];
    uint64_t taken, returned;
} slots;

static size_t next_free_slot(void) {
    if (slots.taken - slots.returned == JP_SLOT_COUNT)
        return NO_SLOT;
    return slots.taken < JP_SLOT_COUNT ? slots.taken : slots.queue[slots.taken % JP_SLOT_COUNT];
}

static bool is_in_pool(const void *address) {
    return (uintptr_t)address - (uintptr_t)jp_trampoline_pool < JP_SLOT_COUNT * JP_SLOT_BYTES;
}

static size_t open_slot_at(const void *address) {
    size_t slot = ((uintptr_t)address - (uintptr_t)jp_trampoline_pool) / JP_SLOT_BYTES;
    bool is_open =
        is_in_pool(address) && address == jp_trampoline_pool[slot] && slots.regions[slot];
    return is_open ? slot : NO_SLOT;
}

static int check_target(const void *target) {
    if (!jp_os_is_readable((uintptr_t)target))
        return jp_fail("the target at %#zx is not mapped and readable", (size_t)target);
    if (is_in_pool(target) && open_slot_at(target) == NO_SLOT)
        return jp_fail("the target at %#zx is a trampoline that is closed", (size_t)target);
    return 0;
}

static int lay_out(size_t bytes, size_t alignment, jp_stack_arguments *arguments) {
    if (bytes > MOST_STACK_BYTES)
        return jp_fail("a trampoline forwards up to %d bytes of stack arguments, not %zu",
                       MOST_STACK_BYTES, bytes);
    if (alignment > LARGEST_ALIGNMENT || (alignment & (alignment - 1)))
        return jp_fail("the alignment of stack arguments must be a power of two up to %d, not %zu",
                       LARGEST_ALIGNMENT, alignment);
    alignment = alignment > USUAL_ALIGNMENT ? alignment : USUAL_ALIGNMENT;
    arguments->alignment_mask = ~(alignment - 1);
    /* The caller's arguments are aligned too, so the extra words lie on the same page. */
    arguments->words = ((bytes + alignment - 1) & arguments->alignment_mask) / WORD;
    return 0;
}

static jitprof_region *register_slot(size_t slot, uint64_t function_id, bool has_stack_arguments) {
    jp_function function;
    jitprof_code code = {
        .address = jp_trampoline_pool[slot],
        .size = JP_SLOT_BYTES,
        .name = jp_function_find(function_id, &function) ? function.name : "trampoline",
        .rules = jp_trampoline_rules[has_stack_arguments],
        .rule_count = JP_SLOT_RULE_COUNT,
    };
    return jp_code_register(&code,
                            &(jp_code_extras){.is_function = true, .function_id = function_id});
}

static void *take_slot(uint64_t function_id, const void *target, jp_stack_arguments arguments) {
    size_t slot = next_free_slot();
    if (slot == NO_SLOT) {
        jp_fail("all %d trampolines are in use; close some first", JP_SLOT_COUNT);
        return NULL;
    }
    if (!(slots.regions[slot] = register_slot(slot, function_id, arguments.words > 0)))
        return NULL;
    slots.taken++;
    jp_trampoline_arguments[slot] = arguments;
    jp_trampoline_routes[slot] = (jp_route){
        .callee = arguments.words > 0 ? jp_trampoline_copy_arguments : target,
        .target = target,
    };
    return (void *)jp_trampoline_pool[slot];
}

void *jitprof_make_trampoline(uint64_t function_id, const void *target, size_t stack_bytes,
                              size_t stack_alignment) {
    jp_stack_arguments arguments = {0};
    if (lay_out(stack_bytes, stack_alignment, &arguments))
        return NULL;
    jp_os_lock(JP_LOCK_TRAMPOLINES);
    bool has_failed = jp_trampoline_prepare_pool() || check_target(target);
    void *address = has_failed ? NULL : take_slot(function_id, target, arguments);
    jp_os_unlock(JP_LOCK_TRAMPOLINES);
    return address;
}

int jitprof_close_trampoline(void *address) {
    jp_os_lock(JP_LOCK_TRAMPOLINES);
    size_t slot = slots.taken ? open_slot_at(address) : NO_SLOT;
    if (slot != NO_SLOT) {
        jitprof_close_code(slots.regions[slot]);
        slots.regions[slot] = NULL;
        slots.queue[slots.returned++ % JP_SLOT_COUNT] = (uint32_t)slot;
    }
    jp_os_unlock(JP_LOCK_TRAMPOLINES);
    return slot == NO_SLOT ? jp_fail("no trampoline is open at %#zx", (size_t)address) : 0;
}
