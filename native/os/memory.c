#include "os/memory.h"

#include "os/os.h"

/* Bounds the probing in one sample. Stacks are 8 MB by default. */
enum { LARGEST_STACK = 256 << 20, LARGEST_FOREIGN_STACK = 16 << 20 };

static uintptr_t page_of(uintptr_t address) {
    return address & ~(uintptr_t)(JP_PAGE - 1);
}

/* A thread's stack is all readable from the stack pointer up; a guard page or a gap separates it
 * from whatever lies below. Probing goes upwards, because a read below the main stack would grow
 * it. */
static bool is_on_own_stack(jp_memory *memory, uintptr_t sp) {
    jp_stack *own = memory->own;
    if (sp >= own->low)
        return sp < own->high;
    if (sp < own->hole || own->low - sp > LARGEST_STACK)
        return false;
    for (uintptr_t page = page_of(sp); page < own->low; page += JP_PAGE) {
        if (!memory->probe(page)) {
            if (page != page_of(sp)) /* a wild sp says nothing of where the stack may grow */
                own->hole = page;
            return false;
        }
    }
    own->low = page_of(sp);
    return true;
}

void jp_memory_enter_stack(jp_memory *memory, uintptr_t sp) {
    /* An empty window must still have room below it for the size of a word. */
    memory->low = memory->high = memory->limit = JP_PAGE;
    if (memory->copies || sp < JP_PAGE || sp > UINTPTR_MAX - LARGEST_FOREIGN_STACK)
        return;
    bool own = is_on_own_stack(memory, sp);
    memory->high = own ? memory->own->high : sp;
    memory->limit = own ? memory->high : sp + LARGEST_FOREIGN_STACK;
    memory->low = sp - JP_RED_ZONE;
    if (!jp_memory_is_readable(memory, memory->low, JP_RED_ZONE))
        memory->low = sp;
}

JP_READS_ANYTHING bool jp_memory_read_more_stack(jp_memory *memory, uintptr_t address,
                                                 uintptr_t *value) {
    if (memory->copies)
        return jp_memory_read(memory, address, value);
    if (address < memory->low || address > memory->limit - sizeof address)
        return false;
    while (memory->high < address + sizeof address) {
        if (!memory->probe(memory->high))
            return false;
        memory->high = page_of(memory->high) + JP_PAGE;
    }
    *value = *(const jp_unaligned_word *)address;
    return true;
}

bool jp_memory_is_readable(jp_memory *memory, uintptr_t address, size_t size) {
    if (address < JP_PAGE || size > UINTPTR_MAX - JP_PAGE || address > UINTPTR_MAX - JP_PAGE - size)
        return false;
    if (address >= memory->own->low && address + size <= memory->own->high)
        return true;
    for (uintptr_t page = page_of(address); page < address + size; page += JP_PAGE) {
        uintptr_t *probed = &memory->probed[page / JP_PAGE % JP_COUNT(memory->probed)];
        if (*probed != page && !memory->probe(page))
            return false;
        *probed = page;
    }
    return true;
}

JP_READS_ANYTHING bool jp_memory_read(jp_memory *memory, uintptr_t address, uintptr_t *value) {
    const jp_unaligned_word *word = jp_memory_view(memory, (const void *)address, sizeof *value);
    if (word)
        *value = *word;
    return word != NULL;
}

bool jp_os_is_range_readable(uintptr_t address, size_t size) {
    jp_memory memory = {.own = &(jp_stack){0}, .probe = jp_os_is_readable};
    return jp_memory_is_readable(&memory, address, size);
}
