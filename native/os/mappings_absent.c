#include "os/os.h"

size_t jp_os_list_code(uintptr_t *starts, size_t capacity) {
    (void)starts, (void)capacity;
    return 0;
}
