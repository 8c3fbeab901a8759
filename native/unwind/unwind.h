/* The unwinder: a function of registers, memory and the registry. It knows no runtime and no
 * operating system. Everything here is handler-safe. */
#ifndef JP_UNWIND_UNWIND_H
#define JP_UNWIND_UNWIND_H

#include "registry/libraries.h"

typedef struct {
    uintptr_t address; /* the interrupted instruction, or the last byte of a call */
    uintptr_t sp;      /* the frame lies between this and the next step's sp */
    const jp_region *region;
} jp_step;

/* Where a walk stands. */
typedef struct {
    uintptr_t address, sp, fp;
    bool has_fp;
    bool interrupted; /* `address` is exact, not one before a return address */
    uintptr_t lr;     /* the link register of an interrupted frame, or 0 */
} jp_position;

typedef struct {
    jp_step *steps; /* leaf first, and one more after them that holds only an sp */
    size_t capacity, count;
    enum jp_gap end; /* why there are no more */
    jp_position stop;
} jp_walk;

typedef struct {
    uintptr_t address;
    const jp_region *region;
    uint16_t stamp;  /* the low bits of the registry's */
    uint16_t caller; /* where in the cache this address's caller was last time */
    jp_rule rule;
} jp_cached_rule;

/* A row of a permanent library's CFI. */
typedef struct {
    uintptr_t start, end;
    jp_rule rule;
} jp_cached_row;

enum { JP_RULE_CACHE_BITS = 13 };

/* The cache and working memory of one walk at a time. It starts zeroed. */
typedef struct {
    uint64_t stamps[JP_LIFETIME_COUNT + 1]; /* the last stays 0 */
    const jp_region *present[8];            /* unloadable libraries that this walk has checked */
    size_t unlisted_count, replayed_steps;
    uint16_t newest_entry, newest_row;

    /* The interpreter is interrupted at thousands of addresses, but in few rows. */
    jp_cached_row rows[16];

    /* A handler finds every page cold, so entries are handed out in order, which keeps one stack's
     * together. The index leads from an address's hash to its entry. */
    _Alignas(64) jp_cached_rule cache[(1 << JP_RULE_CACHE_BITS) + 1]; /* the last stays empty */
    uint16_t index[2 << JP_RULE_CACHE_BITS];

    jp_unlisted_library unlisted[4];
    jp_registers replayed, partial, caller;
    jp_rule_scratch scratch;
} jp_unwinder;

/* Fills in walk->steps, count, end and stop. The caller has entered the registry, and `registers`
 * holds at least the stack pointer and the address. Steps are valid until the next walk. */
JP_EXPORT void jp_unwind(jp_unwinder *unwinder, const jp_registers *registers, jp_memory *memory,
                         jp_walk *walk);

/* Adds steps to the last walk, from a position that the caller has put in walk->stop. */
void jp_unwind_further(jp_unwinder *unwinder, jp_memory *memory, jp_walk *walk);

#endif
