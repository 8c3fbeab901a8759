/* A walk shows where each return address lies. The innermost one fixes its caller's function, and
 * so the place of the next; if all are unchanged, a second walk would find the same frames.
 *
 *     |      ...       |
 *     | return address | <- probe 1
 *     |      ...       |
 *     | return address | <- probe 0, into whoever called the allocator
 *     |      ...       |
 *     +----------------+ <- the key's base
 */
#include "heap/stack_cache.h"

#include <string.h>

#include "base/bytes.h"
#include "os/os.h"
#include "registry/registry.h"

enum {
    WORD = sizeof(uintptr_t),
    MOST_PROBES = 1 << 12,
    /* All the lines of one compiled function share a key. */
    MOST_CANDIDATES = 256,
};

typedef struct {
    uint16_t words_up; /* from the last probe */
    uint16_t low_bits; /* of the word, which reject most wrong candidates at once */
} probe;

typedef struct {
    uint64_t key_hash, depth, words_hash, serial, stamp;
    uint32_t older; /* in its bucket: an index into `entries`, plus 1 */
    uint16_t probe_count;
    uint16_t lifetimes; /* a bit for each that `stamp` covers */
    probe probes[];
} entry;

/* Keys */

/* 0 if the guest frames are not known. */
static uint64_t hash_guests(const jp_thread *thread) {
    const jp_interpreter *interpreter = jp_interpreter_get();
    uint64_t hash = interpreter ? interpreter->hash_frames() : 1;
    if (!hash)
        return 0;
    const jitprof_private_frame *pushed = jp_guest_mark_of(thread->guest).top;
    for (; pushed && pushed->anchor != UINTPTR_MAX; pushed--) {
        hash = jp_hash_word(hash, pushed->anchor); /* it shows whether the frame is in doubt */
        hash = jp_hash_word(jp_hash_word(hash, pushed->function_id), (uint32_t)pushed->line);
    }
    /* A launch's ticket stands for all the frames of a launcher. */
    if (thread->task) {
        hash = jp_hash_word(hash, thread->task->ticket);
        hash = jp_hash_word(hash, thread->task->own ? thread->task->own->ticket : 0);
    }
    return hash | 1;
}

/* Only the thread's own stack is known to be readable up to its end. */
static bool is_on_own_stack(jp_thread *thread, uintptr_t sp) {
    if (sp < thread->stack.low) /* this learns how far the stack has grown */
        jp_memory_enter_stack(&(jp_memory){.own = &thread->stack, .probe = jp_os_is_readable}, sp);
    return thread->stack.low <= sp && sp < thread->stack.high;
}

void jp_stack_key_renew(jp_stack_key *key, const jp_thread *thread, enum jp_heap heap) {
    uint64_t guests = key->depth ? hash_guests(thread) : 0;
    key->hash = guests ? jp_mix(jp_hash_word(jp_hash_word(guests, key->depth), heap)) : 0;
}

JP_NOINLINE jp_stack_key jp_stack_key_here(jp_thread *thread, enum jp_heap heap) {
    jp_stack_key key = {.base = JP_CALLERS_SP};
    key.depth = is_on_own_stack(thread, key.base) ? thread->stack.high - key.base : 0;
    jp_stack_key_renew(&key, thread, heap);
    return key;
}

/* Finding */

/* It changes when code of these lifetimes may have been replaced. */
static uint64_t stamp_of(unsigned lifetimes) {
    uint64_t sum = 0;
    for (int lifetime = 0; lifetime < JP_LIFETIME_COUNT; lifetime++)
        sum += lifetimes >> lifetime & 1 ? jp_registry_stamp(lifetime) : 0;
    return sum;
}

JP_READS_ANYTHING static uintptr_t word_at(uintptr_t address) {
    return jp_without_signature(*(const jp_unaligned_word *)address);
}

JP_READS_ANYTHING static bool has_same_words(const entry *candidate, uintptr_t at) {
    uint64_t hash = 0;
    for (size_t i = 0; i < candidate->probe_count; i++) {
        uintptr_t word = word_at(at += candidate->probes[i].words_up * (size_t)WORD);
        if ((uint16_t)word != candidate->probes[i].low_bits)
            return false;
        hash = jp_hash_word(hash, word);
    }
    return hash == candidate->words_hash;
}

uint64_t jp_stack_cache_find(const jp_stack_cache *cache, const jp_stack_key *key) {
    uint32_t link = key->hash ? cache->newest[key->hash % JP_COUNT(cache->newest)] : 0;
    for (int tries = 0; link && tries < MOST_CANDIDATES; tries++) {
        const entry *each = (const entry *)&cache->entries[link - 1];
        /* An equal depth keeps the probes inside this thread's stack. */
        if (each->key_hash == key->hash && each->depth == key->depth &&
            has_same_words(each, key->base))
            return each->stamp == stamp_of(each->lifetimes) ? each->serial : 0;
        link = each->older;
    }
    return 0;
}

/* Adding */

/* Probes the place where the frame of `callee` holds this return address. With a link register that
 * may be anywhere in the frame, so each word that has it is probed. *last is the last probe's. */
static bool probe_frame(entry *fresh, const jp_stack_key *key, const jp_step *callee,
                        uintptr_t returns_to, uintptr_t *last) {
    uintptr_t end = callee[1].sp, count_before = fresh->probe_count;
    uintptr_t at = JP_HAS_LINK_REGISTER ? callee->sp : end - JP_RETURN_ADDRESS_DEPTH;
    if (end > key->base + key->depth)
        return false;
    for (at = at > *last ? at : *last; at + WORD <= end; at += WORD) {
        if (word_at(at) != returns_to)
            continue;
        size_t bytes_up = at - *last;
        if (bytes_up % WORD || bytes_up / WORD > UINT16_MAX || fresh->probe_count == MOST_PROBES)
            return false;
        fresh->probes[fresh->probe_count++] =
            (probe){(uint16_t)(bytes_up / WORD), (uint16_t)returns_to};
        fresh->words_hash = jp_hash_word(fresh->words_hash, returns_to);
        *last = at;
    }
    return fresh->probe_count > count_before;
}

static bool probe_walk(entry *fresh, const jp_stack_key *key, const jp_walk *walk,
                       uintptr_t callers_sp) {
    uintptr_t last = key->base;
    for (const jp_step *step = walk->steps + 1; step < walk->steps + walk->count; step++) {
        if (step->sp < callers_sp)
            continue;
        /* What a frames hook reports is not on the stack. */
        if (step->region->read_frames || step->region->lifetime == JP_UNLISTED ||
            !probe_frame(fresh, key, step - 1, step->address + 1, &last))
            return false;
        fresh->lifetimes |= 1 << step->region->lifetime;
    }
    if (!fresh->probe_count)
        return false;
    if (walk->end != JP_GAP_UNKNOWN_CODE)
        return walk->end != JP_GAP_TOO_DEEP;
    fresh->lifetimes = (1 << JP_LIFETIME_COUNT) - 1; /* that code may yet get a region */
    return probe_frame(fresh, key, walk->steps + walk->count - 1, walk->stop.address + 1, &last);
}

static uint32_t words_for(size_t probe_count) {
    return (uint32_t)((sizeof(entry) + probe_count * sizeof(probe) + WORD - 1) / WORD);
}

void jp_stack_cache_add(jp_stack_cache *cache, const jp_stack_key *key, const jp_walk *walk,
                        uintptr_t callers_sp, uint64_t serial) {
    if (!key->hash || serial < cache->first_serial)
        return;
    if (cache->used + words_for(MOST_PROBES) > JP_COUNT(cache->entries))
        jp_stack_cache_clear(cache, serial);
    uint32_t *newest = &cache->newest[key->hash % JP_COUNT(cache->newest)];
    entry *fresh = (entry *)&cache->entries[cache->used];
    *fresh =
        (entry){.key_hash = key->hash, .depth = key->depth, .serial = serial, .older = *newest};
    if (!probe_walk(fresh, key, walk, callers_sp))
        return;
    fresh->stamp = stamp_of(fresh->lifetimes);
    *newest = cache->used + 1;
    cache->used += words_for(fresh->probe_count);
}

void jp_stack_cache_clear(jp_stack_cache *cache, uint64_t first_serial) {
    if (cache->used)
        memset(cache->newest, 0, sizeof cache->newest);
    cache->used = 0;
    cache->first_serial = first_serial;
}
