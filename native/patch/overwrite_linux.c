#include <fcntl.h>
#include <unistd.h>

#include "patch/empty_function.h"

/* The kernel brings the instruction caches up to date, as it must for a debugger's breakpoint. */
bool jp_overwrite(uintptr_t address, const void *bytes, size_t size) {
    int memory = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);
    if (memory < 0)
        return false;
    bool is_written = pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size;
    close(memory);
    return is_written;
}
