/* GDB's JIT interface: the list in which a library announces the object files that it loads. The
 * library changes the list, calls an empty function, and only then frees an entry that it took out.
 * None of this is for handlers. */
#ifndef JP_GDB_JIT_GDB_JIT_H
#define JP_GDB_JIT_GDB_JIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/platform.h"

/* Follows the list of each library that was loaded since the last call. The worker calls it too. */
JP_EXPORT void jp_gdb_search(void);

/* Stops following the list with this descriptor, which a Python adapter reads instead. */
JP_EXPORT void jp_gdb_leave_to_adapter(uintptr_t descriptor);

/* Says what the libraries in this folder are compiling now. The two strings may be NULL. */
JP_EXPORT void jp_gdb_name_source(const char *folder, const char *name, const char *file,
                                  int first_line);

/* Describes a list that is in use and could not be followed, each one once. */
JP_EXPORT bool jp_gdb_take_refusal(char *text, size_t capacity);

/* Returns the descriptor of a list of what JITLink links from now on, or 0. Call it only once, and
 * while no thread is in LLVM. */
JP_EXPORT uintptr_t jp_jitlink_follow(uintptr_t emit_slot);

/* Private from here on: Python does not see the rest. */

enum { JP_GDB_VERSION = 1, JP_GDB_REGISTER = 1, JP_GDB_UNREGISTER = 2 };

typedef struct jp_gdb_entry {
    struct jp_gdb_entry *next, *previous;
    const uint8_t *object;
    uint64_t object_size;
} jp_gdb_entry;

typedef struct {
    uint32_t version, action;
    jp_gdb_entry *relevant, *first;
} jp_gdb_descriptor;

enum { JP_GDB_MOST_HEADERS = 1024 }; /* bytes */

/* Where a library's file says that its list is. */
typedef struct {
    const char *path;
    uintptr_t descriptor, function;
    size_t function_size;
    bool is_exported;
    /* The start of the file, and where the same bytes are while that very file is loaded. */
    const uint8_t *headers;
    size_t headers_size;
    uintptr_t base;
} jp_gdb_location;

/* All under JP_LOCK_JIT_LISTS. The first keeps the registry in step with a list from now on, and
 * fails if the file is not the one that is loaded. The last forgets the lists of unloaded
 * libraries. */
bool jp_gdb_follow(const jp_gdb_location *location);
bool jp_gdb_is_known(uintptr_t base);
void jp_gdb_drop_unloaded(void);

/* The interpreter knows its own generated code, so a list in the library that holds this address is
 * left alone. Call it before anything records. */
JP_EXPORT void jp_gdb_leave_to_interpreter(const void *address);

#endif
