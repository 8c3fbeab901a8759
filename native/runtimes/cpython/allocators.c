/* Hooks on CPython's three allocators. They keep each one's context, so a thread that calls while
 * they are being set gets a working mix of old and new. Every block still comes from the allocator
 * that was asked: without the GIL, the collector finds objects by walking mimalloc's heaps. */
#include "runtimes/cpython/cpython.h"

#include "base/publish.h"
#include "heap/heap.h"
#include "runtimes/cpython/module.h"

enum { RAW = PYMEM_DOMAIN_RAW, MEM = PYMEM_DOMAIN_MEM, OBJ = PYMEM_DOMAIN_OBJ, DOMAINS };

/* What was there before, and what we have set in its place. */
static PyMemAllocatorEx inner[DOMAINS], hooks[DOMAINS];

/* The raw allocator is the innermost, and Numba's too. Its common case ends in a jump. */

JP_COLD static void *raw_malloc_due(void *context, size_t size, uintptr_t callers_sp) {
    void *block = inner[RAW].malloc(context, size);
    jp_heap_add(JP_HEAP_RAW, block, size, jp_alloc_weigh(JP_HEAP_RAW, size), callers_sp);
    return block;
}

static void *fast_raw_malloc(void *context, size_t size) {
    if (jp_alloc_is_due(JP_HEAP_RAW, size))
        return raw_malloc_due(context, size, JP_CALLERS_SP);
    return inner[RAW].malloc(context, size);
}

JP_COLD static void raw_free_marked(void *context, void *block) {
    jp_heap_remove(block);
    inner[RAW].free(context, block);
}

static void raw_free(void *context, void *block) {
    if (jp_heap_may_hold(block))
        raw_free_marked(context, block);
    else
        inner[RAW].free(context, block);
}

JP_DEFINE_HOOKS(raw, JP_HEAP_RAW, inner[RAW])

/* The other two, whatever lies under them. */

#define ANY_HOOKS(name, domain)                                                                    \
    JP_DEFINE_HOOKS(name, JP_HEAP_PYTHON, inner[domain])                                           \
    static void name##_free(void *context, void *block) {                                          \
        jp_hook_free(block);                                                                       \
        inner[domain].free(context, block);                                                        \
    }

ANY_HOOKS(mem, MEM)
ANY_HOOKS(obj, OBJ)

/* The same two over pymalloc, which passes large blocks on to the raw allocator. A small block that
 * is sampled is made large, so the raw hook sees its free, and no other free needs a hook. */

enum { LARGEST_SMALL = 512 };

/* Call the allocator between these two. */
static uint64_t weigh_small(size_t size) {
    uint64_t weight = jp_alloc_weigh(JP_HEAP_PYTHON, size);
    jp_hook_enter();
    return weight;
}

static void *add_small(void *block, size_t size, uint64_t weight, uintptr_t callers_sp) {
    jp_allocating.depth--;
    jp_heap_add(JP_HEAP_PYTHON, block, size, weight, callers_sp);
    return block;
}

static inline bool small_is_due(size_t size) {
    return !JP_UNLIKELY(size > LARGEST_SMALL) && jp_alloc_is_due(JP_HEAP_PYTHON, size);
}

JP_COLD static void *pooled_malloc_due(void *context, size_t size, uintptr_t callers_sp) {
    uint64_t weight = weigh_small(size);
    void *block = inner[OBJ].malloc(context, weight ? LARGEST_SMALL + 1 : size);
    return add_small(block, size, weight, callers_sp);
}

/* A function of its own, so that the common case takes no branch. */
JP_NOINLINE static void *pooled_malloc_large(void *context, size_t size) {
    return inner[OBJ].malloc(context, size);
}

static void *pooled_malloc(void *context, size_t size) {
    if (JP_UNLIKELY(size > LARGEST_SMALL))
        return pooled_malloc_large(context, size);
    if (!jp_alloc_is_due(JP_HEAP_PYTHON, size))
        return inner[OBJ].malloc(context, size);
    return pooled_malloc_due(context, size, JP_CALLERS_SP);
}

static void *pooled_calloc(void *context, size_t count, size_t size) {
    if (!small_is_due(count * size))
        return inner[OBJ].calloc(context, count, size);
    uint64_t weight = weigh_small(count * size);
    void *block = inner[OBJ].calloc(context, 1, weight ? LARGEST_SMALL + 1 : count * size);
    return add_small(block, count * size, weight, JP_CALLERS_SP);
}

static void *pooled_realloc(void *context, void *old, size_t size) {
    if (size > LARGEST_SMALL)
        return inner[OBJ].realloc(context, old, size);
    if (small_is_due(size)) {
        uint64_t weight = weigh_small(size);
        void *block = inner[OBJ].realloc(context, old, weight ? LARGEST_SMALL + 1 : size);
        return add_small(block, size, weight, JP_CALLERS_SP);
    }
    jp_hook_enter(); /* a block that was large stays with the raw allocator */
    void *block = inner[OBJ].realloc(context, old, size);
    jp_allocating.depth--;
    return block;
}

/* Setting them */

/* tracemalloc puts back what it found when it stops, so ours go under its hooks. Their contexts are
 * its copies of the three allocators, which lie side by side. NULL if those are not on top. */
static PyMemAllocatorEx *under_tracemalloc(PyMemAllocatorDomain domain) {
    enum { IS_OFF = -2 };
    PyMemAllocatorEx top[DOMAINS];
    for (int each = 0; each < DOMAINS; each++)
        PyMem_GetAllocator(each, &top[each]);
    uintptr_t raw = (uintptr_t)top[RAW].ctx;
    bool fits = (uintptr_t)top[MEM].ctx == raw - sizeof *top &&
                (uintptr_t)top[OBJ].ctx == raw + sizeof *top;
    return fits && PyTraceMalloc_Untrack(0, 0) != IS_OFF ? top[domain].ctx : NULL;
}

static PyMemAllocatorEx get(PyMemAllocatorDomain domain) {
    PyMemAllocatorEx top, *covered = under_tracemalloc(domain);
    PyMem_GetAllocator(domain, &top);
    return covered ? *covered : top;
}

static void set(PyMemAllocatorDomain domain, PyMemAllocatorEx allocator) {
    PyMemAllocatorEx *covered = under_tracemalloc(domain);
    if (covered)
        *covered = allocator;
    else
        PyMem_SetAllocator(domain, &allocator);
}

static void *_Atomic probe; /* NULL once the raw allocator has freed it */

static void probing_free(void *context, void *block) {
    if (block == atomic_load(&probe))
        atomic_store(&probe, NULL);
    inner[RAW].free(context, block);
}

/* Whether the object allocator passes a block of this size on to the raw one. */
static bool is_passed_on(size_t size) {
    void *block = inner[OBJ].malloc(inner[OBJ].ctx, size);
    atomic_store(&probe, block);
    inner[OBJ].free(inner[OBJ].ctx, block);
    return block && !atomic_load(&probe);
}

static bool is_pooled(void) {
    PyMemAllocatorEx probing = inner[RAW];
    probing.free = probing_free;
    set(PYMEM_DOMAIN_RAW, probing);
    return memcmp(&inner[MEM], &inner[OBJ], sizeof *inner) == 0 &&
           is_passed_on(LARGEST_SMALL + 1) && !is_passed_on(LARGEST_SMALL);
}

static bool are_all(const PyMemAllocatorEx allocators[DOMAINS]) {
    for (int domain = 0; domain < DOMAINS; domain++)
        if (get(domain).malloc != allocators[domain].malloc)
            return false;
    return true;
}

static bool is_hooked;

static void hook(void) {
    for (int domain = 0; domain < DOMAINS; domain++)
        inner[domain] = get(domain);
    jp_publish_for_hook();
    hooks[RAW] =
        (PyMemAllocatorEx){inner[RAW].ctx, fast_raw_malloc, raw_calloc, raw_realloc, raw_free};
    hooks[MEM] = (PyMemAllocatorEx){inner[MEM].ctx, mem_malloc, mem_calloc, mem_realloc, mem_free};
    hooks[OBJ] = (PyMemAllocatorEx){inner[OBJ].ctx, obj_malloc, obj_calloc, obj_realloc, obj_free};
    if (is_pooled())
        hooks[MEM] = hooks[OBJ] = (PyMemAllocatorEx){inner[OBJ].ctx, pooled_malloc, pooled_calloc,
                                                     pooled_realloc, inner[OBJ].free};
    for (int domain = 0; domain < DOMAINS; domain++)
        set(domain, hooks[domain]);
    is_hooked = true;
}

void jp_allocators_hook(void) {
    JP_BEGIN_EXCLUSIVE;
    if (!is_hooked || are_all(inner))
        hook();
    JP_END_EXCLUSIVE;
}

/* Under another tool's hooks ours must stay. They only pass calls on while nothing is tracked. */
void jp_allocators_unhook(void) {
    JP_BEGIN_EXCLUSIVE;
    if (is_hooked && are_all(hooks)) {
        for (int domain = 0; domain < DOMAINS; domain++)
            set(domain, inner[domain]);
        is_hooked = false;
    }
    JP_END_EXCLUSIVE;
}
