#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "patch/empty_function.h"

bool jp_place_code(uintptr_t address, const void *code, size_t size) {
    size_t offset = address % (size_t)getpagesize();
    /* With no MAP_FIXED, the address is taken only if it is free. */
    char *page = mmap((void *)(address - offset), offset + size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if ((uintptr_t)page == address - offset) {
        memcpy(page + offset, code, size);
        __builtin___clear_cache(page, page + offset + size);
        if (mprotect(page, offset + size, PROT_READ | PROT_EXEC) == 0)
            return true;
    }
    if (page != MAP_FAILED)
        munmap(page, offset + size);
    return false;
}

/* The kernel brings the instruction caches up to date, as it must for a debugger's breakpoint. */
bool jp_overwrite(uintptr_t address, const void *bytes, size_t size) {
    int memory = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);
    if (memory < 0)
        return false;
    bool is_written = pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size;
    close(memory);
    return is_written;
}
