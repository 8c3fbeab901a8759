/* Reading a stack without trusting any pointer. Everything here is handler-safe. */
#ifndef JP_OS_MEMORY_H
#define JP_OS_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/platform.h"

/* No platform protects memory in smaller pieces. */
enum { JP_PAGE = 4096 };

/* Whether the page that holds the address is readable. */
typedef bool (*jp_probe)(uintptr_t address);

/* What is known of a thread's own stack. It lasts from one sample to the next. */
typedef struct {
    uintptr_t low, high; /* readable for as long as the thread lives */
    uintptr_t hole;      /* unreadable and below `low`: anything further down is another stack */
} jp_stack;

typedef struct jp_page_copies jp_page_copies;

/* A copy of these bytes, aligned as they are, or NULL if they cannot be read. Not for handlers. */
JP_EXPORT const void *jp_page_copies_view(jp_page_copies *copies, uintptr_t address, size_t size);

/* Lasts for one sample. Set the first two or three fields and zero the rest. */
typedef struct {
    jp_stack *own;
    jp_probe probe;
    jp_page_copies *copies; /* for a blocked thread: then nothing is read in place */
    uintptr_t low, high;    /* the readable part of the stack being walked */
    uintptr_t limit;        /* how far `high` may grow */
    uintptr_t probed[8];    /* pages that were readable a moment ago */
} jp_memory;

/* Confines jp_memory_read_stack to the stack that holds `sp`, from its red zone upwards. */
void jp_memory_enter_stack(jp_memory *memory, uintptr_t sp);

/* Whether the bytes can be read in place; not with page copies. */
JP_EXPORT bool jp_memory_is_readable(jp_memory *memory, uintptr_t address, size_t size);

/* Where the bytes can be read, or NULL. */
static inline const void *jp_memory_view(jp_memory *memory, const void *pointer, size_t size) {
    if (JP_UNLIKELY(memory->copies))
        return jp_page_copies_view(memory->copies, (uintptr_t)pointer, size);
    return jp_memory_is_readable(memory, (uintptr_t)pointer, size) ? pointer : NULL;
}

/* The same for bytes that are known to be there for as long as the thread is stopped. */
static inline const void *jp_memory_view_live(jp_memory *memory, const void *pointer, size_t size) {
    return JP_UNLIKELY(memory->copies) ? jp_memory_view(memory, pointer, size) : pointer;
}

/* Reads a word from any readable address. */
JP_EXPORT bool jp_memory_read(jp_memory *memory, uintptr_t address, uintptr_t *value);

/* The slow path of the next function. */
bool jp_memory_read_more_stack(jp_memory *memory, uintptr_t address, uintptr_t *value);

/* Reads a word of the stack that was last entered. False outside it. */
JP_READS_ANYTHING static inline bool jp_memory_read_stack(jp_memory *memory, uintptr_t address,
                                                          uintptr_t *value) {
    if (JP_UNLIKELY(address < memory->low || address > memory->high - sizeof *value))
        return jp_memory_read_more_stack(memory, address, value);
    *value = *(const jp_unaligned_word *)address;
    return true;
}

#endif
