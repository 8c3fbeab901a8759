#include "base/pages.h"

#include <sys/mman.h>

void *jp_pages_map(size_t size) {
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
#ifdef JP_ON_LINUX
    madvise(memory, size, MADV_NOHUGEPAGE); /* or one touched byte would cost 2 MB */
#endif
    return memory;
}

void jp_pages_unmap(void *memory, size_t size) {
    munmap(memory, size);
}
