/* Only adapters read GDB JIT lists here. */
#include "runtimes/gdb_jit/gdb_jit.h"

void jp_gdb_search(void) {
}

void jp_gdb_leave_to_adapter(uintptr_t descriptor) {
    (void)descriptor;
}

void jp_gdb_leave_to_interpreter(const void *address) {
    (void)address;
}

void jp_gdb_name_source(const char *folder, const char *name, const char *file, int first_line) {
    (void)folder, (void)name, (void)file, (void)first_line;
}

bool jp_gdb_take_refusal(char *text, size_t capacity) {
    (void)text, (void)capacity;
    return false;
}
