/* LLVM's JITLink reports its code to no debugger, so this keeps a GDB JIT list for it. The
 * linking layer is handed an object file, maps memory for it at once, and later makes a part of
 * that executable. The list is read between LLVM's calls, under the lock that llvmlite has. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "os/os.h"
#include "patch/empty_function.h"
#include "patch/imports.h"
#include "runtimes/gdb_jit/gdb_jit.h"

typedef struct {
    jp_gdb_entry entry;
    uintptr_t code, code_size; /* the Python adapter reads these two */
    uintptr_t mapping, mapping_size;
    uint8_t bytes[];
} linked_object;

/* The start of an llvm::MemoryBuffer. */
typedef struct {
    const void *methods;
    const uint8_t *start, *end;
} memory_buffer;

/* Changed under JP_LOCK_JIT_LISTS. */
static jp_gdb_descriptor finished = {.version = JP_GDB_VERSION}, unfinished;

static __thread linked_object *awaiting_memory;

/* C++ passes a unique_ptr by its address. */
static void (*real_emit)(void *layer, void *responsibility, memory_buffer **object);
static jp_import mapping, protecting, unmapping;

static void put(jp_gdb_descriptor *list, jp_gdb_entry *entry) {
    entry->previous = NULL;
    if ((entry->next = list->first))
        entry->next->previous = entry;
    list->first = list->relevant = entry;
    list->action = JP_GDB_REGISTER;
}

static void take(jp_gdb_descriptor *list, jp_gdb_entry *entry) {
    *(entry->previous ? &entry->previous->next : &list->first) = entry->next;
    if (entry->next)
        entry->next->previous = entry->previous;
    list->relevant = entry;
    list->action = JP_GDB_UNREGISTER;
}

static void emit(void *layer, void *responsibility, memory_buffer **buffer) {
    size_t size = (size_t)((*buffer)->end - (*buffer)->start);
    linked_object *object = malloc(sizeof *object + size);
    if (object) {
        *object = (linked_object){.entry = {.object = object->bytes, .object_size = size}};
        memcpy(object->bytes, (*buffer)->start, size);
    }
    free(awaiting_memory);
    awaiting_memory = object;
    real_emit(layer, responsibility, buffer);
    free(awaiting_memory);
    awaiting_memory = NULL;
}

static void *map(void *wanted, size_t size, int access, int flags, int file, off_t offset) {
    void *start = ((__typeof__(mmap) *)mapping.original)(wanted, size, access, flags, file, offset);
    linked_object *object = start == MAP_FAILED ? NULL : awaiting_memory;
    if (object) {
        awaiting_memory = NULL;
        object->mapping = (uintptr_t)start, object->mapping_size = size;
        jp_os_lock(JP_LOCK_JIT_LISTS);
        put(&unfinished, &object->entry);
        jp_os_unlock(JP_LOCK_JIT_LISTS);
    }
    return start;
}

static int protect(void *start, size_t size, int access) {
    if (access & PROT_EXEC) {
        jp_os_lock(JP_LOCK_JIT_LISTS);
        linked_object *object = (linked_object *)unfinished.first;
        while (object && (uintptr_t)start - object->mapping >= object->mapping_size)
            object = (linked_object *)object->entry.next;
        if (object) {
            object->code = (uintptr_t)start, object->code_size = size;
            take(&unfinished, &object->entry);
            put(&finished, &object->entry);
        }
        jp_os_unlock(JP_LOCK_JIT_LISTS);
    }
    return ((__typeof__(mprotect) *)protecting.original)(start, size, access);
}

static void free_those_within(jp_gdb_descriptor *list, uintptr_t start, size_t size) {
    for (jp_gdb_entry *entry = list->first, *next; entry; entry = next) {
        next = entry->next;
        if (((linked_object *)entry)->mapping - start < size) {
            take(list, entry);
            free(entry);
        }
    }
}

static int unmap(void *start, size_t size) {
    jp_os_lock(JP_LOCK_JIT_LISTS);
    free_those_within(&finished, (uintptr_t)start, size);
    free_those_within(&unfinished, (uintptr_t)start, size);
    jp_os_unlock(JP_LOCK_JIT_LISTS);
    return ((__typeof__(munmap) *)unmapping.original)(start, size);
}

static jp_import mapping = {.name = "mmap", .hook = map};
static jp_import protecting = {.name = "mprotect", .hook = protect};
static jp_import unmapping = {.name = "munmap", .hook = unmap};

uintptr_t jp_jitlink_follow(uintptr_t emit_slot) {
    /* In this order, so that whatever is noted is also seen to end. */
    if (real_emit || !jp_import_redirect(emit_slot, &unmapping) ||
        !jp_import_redirect(emit_slot, &protecting) || !jp_import_redirect(emit_slot, &mapping))
        return 0;
    real_emit = *(__typeof__(real_emit) *)emit_slot;
    __typeof__(real_emit) hook = emit;
    return jp_overwrite(emit_slot, &hook, sizeof hook) ? (uintptr_t)&finished : 0;
}
