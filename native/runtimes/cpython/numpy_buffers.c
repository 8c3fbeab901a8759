/* Hooks on NumPy's default allocator. Setting another would hold for one context only, and would
 * show in each array's handler, so its functions are replaced in place. */
#include "runtimes/cpython/cpython.h"

#include "base/publish.h"
#include "heap/heap.h"
#include "runtimes/cpython/module.h"

/* Version 1 of NumPy's PyDataMem_Handler, so that building needs no NumPy. */
typedef struct {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    jp_realloc realloc;
    void (*free)(void *context, void *block, size_t size);
} allocator;

typedef struct {
    char name[127];
    uint8_t version;
    allocator allocator;
} handler;

static allocator inner, *hooked;

JP_DEFINE_HOOKS(buffer, JP_HEAP_NUMPY, inner)

static void buffer_free(void *context, void *block, size_t size) {
    jp_hook_free(block);
    inner.free(context, block, size);
}

static handler *default_handler(PyObject *api_capsule) {
    /* Places in NumPy's table of its C interface, which never change. */
    enum { FEATURE_VERSION = 211, DEFAULT_HANDLER = 306, SINCE_NUMPY_1_22 = 0xf };
    void **api = PyCapsule_IsValid(api_capsule, NULL) ? PyCapsule_GetPointer(api_capsule, NULL) : 0;
    if (!api || ((unsigned (*)(void))api[FEATURE_VERSION])() < SINCE_NUMPY_1_22)
        return NULL;
    PyObject *capsule = *(PyObject **)api[DEFAULT_HANDLER];
    if (!PyCapsule_IsValid(capsule, "mem_handler"))
        return NULL;
    handler *found = PyCapsule_GetPointer(capsule, "mem_handler");
    return found->version >= 1 ? found : NULL;
}

bool jp_numpy_hook(uintptr_t api_capsule) {
    bool is_hooked;
    JP_BEGIN_EXCLUSIVE;
    handler *found = hooked ? NULL : default_handler((PyObject *)api_capsule);
    if (found) {
        hooked = &found->allocator;
        inner = *hooked;
        jp_publish_for_hook();
        *hooked =
            (allocator){inner.context, buffer_malloc, buffer_calloc, buffer_realloc, buffer_free};
    }
    is_hooked = hooked;
    JP_END_EXCLUSIVE;
    return is_hooked;
}

void jp_numpy_unhook(void) {
    JP_BEGIN_EXCLUSIVE;
    if (hooked && hooked->malloc == buffer_malloc) {
        *hooked = inner;
        hooked = NULL;
    }
    JP_END_EXCLUSIVE;
}
