/* Recognizes the stack of an allocation without unwinding it. Two stacks are the same if they are
 * equally deep, have the same guest frames, and hold the same return addresses in the same places.
 * None of it is for handlers. */
#ifndef JP_HEAP_STACK_CACHE_H
#define JP_HEAP_STACK_CACHE_H

#include "sampling/sampler.h"

typedef struct {
    uintptr_t base; /* the stack pointer of the function that made the key */
    size_t depth;   /* from there to the end of the stack; 0 if it is not the thread's own */
    uint64_t hash;  /* 0 if the stack cannot be cached */
} jp_stack_key;

/* Adds a word to a hash. It is cheap, since a stack has many. */
static inline uint64_t jp_hash_word(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
    return hash << 27 | hash >> 37;
}

/* The key of the calling thread's stack. It lasts until its caller returns. */
jp_stack_key jp_stack_key_here(jp_thread *thread, enum jp_heap heap);

/* Computes the hash again once the stack has been recorded, when all its frames have ids.
 */
void jp_stack_key_renew(jp_stack_key *key, const jp_thread *thread, enum jp_heap heap);

/* It starts zeroed. One thread at a time may use it. */
typedef struct {
    uint64_t first_serial;
    uint32_t used; /* of `entries` */
    uint32_t newest[1 << 13];
    uint64_t entries[1 << 18];
} jp_stack_cache;

/* The serial under which this stack was added, or 0. */
uint64_t jp_stack_cache_find(const jp_stack_cache *cache, const jp_stack_key *key);

/* Remembers the frames of `walk` from `callers_sp` up, if they can be recognized. The caller has
 * entered the registry. */
void jp_stack_cache_add(jp_stack_cache *cache, const jp_stack_key *key, const jp_walk *walk,
                        uintptr_t callers_sp, uint64_t serial);

/* Forgets every stack, and refuses those with a serial below this one. */
void jp_stack_cache_clear(jp_stack_cache *cache, uint64_t first_serial);

#endif
