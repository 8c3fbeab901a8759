/* What a hook does around an allocator that may itself call a hooked one. */
#ifndef JP_HEAP_ALLOCATOR_HOOKS_H
#define JP_HEAP_ALLOCATOR_HOOKS_H

#include "heap/heap.h"

/* Call the allocator between this and the next. */
static inline void jp_hook_enter(void) {
    jp_allocating.depth++;
}

static inline void *jp_hook_leave(enum jp_heap heap, void *block, size_t size,
                                  uintptr_t callers_sp) {
    jp_allocating.depth--;
    if (jp_alloc_is_due(heap, size))
        jp_heap_add(heap, block, size, jp_alloc_weigh(heap, size), callers_sp);
    return block;
}

static inline void jp_hook_free(const void *block) {
    if (jp_heap_may_hold(block))
        jp_heap_remove(block);
}

typedef void *(*jp_realloc)(void *context, void *block, size_t size);

/* Unless it fails, the bytes that it keeps move to a new block, which is sampled afresh. */
static inline void *jp_hook_realloc(enum jp_heap heap, jp_realloc inner, void *context, void *old,
                                    size_t size, uintptr_t callers_sp) {
    uint64_t id = jp_heap_may_hold(old) ? jp_heap_id_of(old) : 0;
    jp_hook_enter();
    void *block = inner(context, old, size);
    if (id && block)
        jp_heap_remove_resized(old, id, size);
    return jp_hook_leave(heap, block, size, callers_sp);
}

#endif
