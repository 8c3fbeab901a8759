#include "runtimes/gdb_jit/gdb_jit.h"

uintptr_t jp_jitlink_follow(uintptr_t emit_slot) {
    (void)emit_slot;
    return 0;
}
