/* Finding a thread's state in a handler, where PyGILState_GetThisThreadState is not quite safe.
 */
#include "runtimes/cpython/cpython.h"

#include <link.h>
#include <pthread.h>

#if PY_VERSION_HEX < 0x030F0000

/* It calls pthread_getspecific, which erases a value that pthread_setspecific is half-way through
 * storing. */
static jp_extent setspecific;

void jp_thread_state_locate(void) {
    setspecific = jp_extent_of_function((uintptr_t)pthread_setspecific);
}

PyThreadState *jp_thread_state_find(uintptr_t ip) {
    return jp_extent_holds(setspecific, ip) ? NULL : PyGILState_GetThisThreadState();
}

#else

/* It reads a thread-local, and in a shared libpython that can call malloc. But the variable lies
 * at a fixed distance from the thread's descriptor, unless libpython itself came from dlopen. */
static intptr_t distance;

static int find_variable(struct dl_phdr_info *info, size_t size, void *state) {
    enum { LARGEST_STATIC_BLOCK = 1 << 16 };
    const Elf64_Phdr *variables = NULL;
    bool is_python = false;
    (void)size;
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uintptr_t offset =
            (uintptr_t)PyGILState_GetThisThreadState - info->dlpi_addr - part->p_vaddr;
        is_python |= part->p_type == PT_LOAD && offset < part->p_memsz;
        if (part->p_type == PT_TLS)
            variables = part;
    }
    if (!is_python || !variables || !info->dlpi_tls_data)
        return is_python;
    /* With the GIL released, no other variable holds the state. */
    void **words = info->dlpi_tls_data;
    for (size_t i = 0; i < variables->p_memsz / sizeof *words; i++) {
        intptr_t found = (intptr_t)&words[i] - (intptr_t)pthread_self();
        if (words[i] == state && labs(found) < LARGEST_STATIC_BLOCK)
            distance = found;
    }
    return 1;
}

void jp_thread_state_locate(void) {
    dl_iterate_phdr(find_variable, PyGILState_GetThisThreadState());
}

PyThreadState *jp_thread_state_find(uintptr_t ip) {
    (void)ip;
    if (distance)
        return *(PyThreadState **)((intptr_t)pthread_self() + distance);
    return PyGILState_GetThisThreadState();
}

#endif
