/* Under `-X perf`, each Python function is called through its own copy of one tiny function. */
#include "runtimes/cpython/resume_points.h"

#ifdef JP_ON_LINUX /* null in a build without the stubs */
extern const uint8_t _Py_trampoline_func_start[] __attribute__((weak));
extern const uint8_t _Py_trampoline_func_end[] __attribute__((weak));
#else
static const uint8_t *const _Py_trampoline_func_start = NULL, *const _Py_trampoline_func_end = NULL;
#endif

uintptr_t jp_perf_stub_original(uintptr_t address, jp_memory *memory) {
    const uint8_t *original = _Py_trampoline_func_start;
    size_t size = (uintptr_t)_Py_trampoline_func_end - (uintptr_t)original;
    const uint8_t *here = size ? jp_memory_view(memory, (const void *)address, 1) : NULL;
    for (size_t offset = 0; here && offset < size; offset++) {
        if (original[offset] != *here)
            continue;
        const void *copy = jp_memory_view(memory, (const void *)(address - offset), size);
        if (copy && memcmp(copy, original, size) == 0)
            return (uintptr_t)original + offset;
    }
    return 0;
}
