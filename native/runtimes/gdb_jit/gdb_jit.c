/* The library's own thread registers each object, before its code can run. It cannot free an entry
 * without passing through `on_change`, so whoever holds the lock may walk the list. */
#include "runtimes/gdb_jit/gdb_jit.h"

#include <dlfcn.h>
#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/os.h"
#include "patch/empty_function.h"
#include "registry/libraries.h"
#include "registry/region.h"
#include "runtimes/gdb_jit/objects.h"

enum { LARGEST_OBJECT = 1 << 30, LARGEST_FUNCTION = 32 };

typedef struct {
    const jp_gdb_entry *entry;
    jp_buffer regions;
} known_object;

/* Never freed, since a library's code may lead to it. */
typedef struct list {
    struct list *next;
    char *path;
    const jp_gdb_descriptor *descriptor;
    const char *refusal; /* why its function is not hooked */
    uintptr_t base, function;
    size_t function_size;
    jp_code_unit function_code[LARGEST_FUNCTION]; /* as it was left */
    bool is_dropped, is_left_to_adapter, is_exported, has_reported_refusal;
    void *objects; /* a search tree */
    jp_object_source source;
} list;

/* Under JP_LOCK_JIT_LISTS. */
static struct {
    list *lists;
    uintptr_t left_to_adapter, interpreter_base;
} gdb;

/* For the entry that this thread announces, or a library while it is held. Neither can go away,
 * though its address may be wrong, and jp_os_copy would lose names when descriptors run out. */
static bool copy_held(uintptr_t address, size_t size, void *copy) {
    return jp_os_is_range_readable(address, size) && memcpy(copy, (const void *)address, size);
}

static int by_entry(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const known_object *)left)->entry;
    uintptr_t b = (uintptr_t)((const known_object *)right)->entry;
    return (a > b) - (a < b);
}

static void close_object(void *data) {
    known_object *object = data;
    JP_FOR_EACH(jitprof_region *, region, &object->regions)
        jitprof_close_code(*region);
    jp_buffer_free(&object->regions);
    free(object);
}

static known_object *find(list *list, const jp_gdb_entry *entry) {
    known_object **found = tfind(&(known_object){.entry = entry}, &list->objects, by_entry);
    return found ? *found : NULL;
}

static void forget(list *list, const jp_gdb_entry *entry) {
    known_object *object = find(list, entry);
    if (object) {
        tdelete(object, &list->objects, by_entry);
        close_object(object);
    }
}

/* Returns the next entry, or NULL. */
static jp_gdb_entry *add(list *list, const jp_gdb_entry *address, __typeof__(jp_os_copy) *copy) {
    jp_gdb_entry entry;
    known_object *object;
    if (!copy((uintptr_t)address, sizeof entry, &entry) || !(object = calloc(1, sizeof *object)))
        return NULL;
    object->entry = address;
    if (!tsearch(object, &list->objects, by_entry)) {
        free(object);
        return NULL;
    }
    jp_image *image =
        entry.object_size <= LARGEST_OBJECT ? jp_image_new(NULL, entry.object_size) : NULL;
    if (image && copy((uintptr_t)entry.object, image->size, image->bytes))
        jp_object_register(image, &list->source, &object->regions);
    jp_image_release(image);
    return entry.next;
}

static void on_change(void *data) {
    list *list = data;
    int programs_errno = errno;
    jp_os_lock(JP_LOCK_JIT_LISTS);
    jp_gdb_descriptor now = *list->descriptor;
    bool is_change = now.action == JP_GDB_REGISTER || now.action == JP_GDB_UNREGISTER;
    if (!list->is_dropped && !list->is_left_to_adapter && now.version == JP_GDB_VERSION &&
        is_change) {
        forget(list, now.relevant);
        if (now.action == JP_GDB_REGISTER)
            add(list, now.relevant, copy_held);
    }
    jp_os_unlock(JP_LOCK_JIT_LISTS);
    errno = programs_errno;
}

static void forget_all(list *list) {
    tdestroy(list->objects, close_object);
    list->objects = NULL;
}

typedef struct {
    const jp_gdb_location *location;
    list *list;
} hook_attempt;

static void hook_if_loaded(void *data) {
    hook_attempt *attempt = data;
    const jp_gdb_location *location = attempt->location;
    list *list = attempt->list;
    uint8_t headers[JP_GDB_MOST_HEADERS];
    list->is_dropped =
        !jp_os_copy(location->base, location->headers_size, headers) ||
        memcmp(headers, location->headers, location->headers_size) ||
        !jp_os_copy(location->descriptor, sizeof(jp_gdb_descriptor), &(jp_gdb_descriptor){0});
    if (list->is_dropped)
        return;
    list->refusal =
        location->function
            ? jp_empty_function_hook(list->function, location->function_size, on_change, list)
            : "it has no symbol";
    if (location->function_size <= LARGEST_FUNCTION &&
        copy_held(list->function, location->function_size, list->function_code))
        list->function_size = location->function_size;
}

bool jp_gdb_is_known(uintptr_t base) {
    for (list *list = gdb.lists; list; list = list->next)
        if (!list->is_dropped && list->base == base)
            return true;
    return false;
}

bool jp_gdb_follow(const jp_gdb_location *location) {
    list *list = calloc(1, sizeof *list);
    if (!list || !(list->path = strdup(location->path))) {
        free(list);
        return false;
    }
    list->descriptor = (const jp_gdb_descriptor *)location->descriptor;
    list->base = location->base;
    list->function = location->function;
    list->is_exported = location->is_exported;
    list->next = gdb.lists;
    gdb.lists = list;
    list->is_left_to_adapter =
        location->descriptor == gdb.left_to_adapter || location->base == gdb.interpreter_base;
    if (list->is_left_to_adapter)
        return true;
    jp_libraries_while_held(hook_if_loaded, &(hook_attempt){location, list});
    /* The library may be unloaded from here on, and take its older entries with it. */
    jp_gdb_descriptor now;
    if (!list->is_dropped && !list->refusal && jp_os_copy(location->descriptor, sizeof now, &now))
        while (now.version == JP_GDB_VERSION && now.first && !find(list, now.first))
            now.first = add(list, now.first, jp_os_copy);
    return !list->is_dropped;
}

/* A library that was loaded again at the same address has its function as it is in the file. A
 * debugger's breakpoint is no such change. */
static void check_loaded(void *data) {
    list *list = data;
    jp_code_unit code[LARGEST_FUNCTION];
    list->is_dropped = !copy_held(list->function, list->function_size, code);
    for (size_t i = 0; !list->is_dropped && i < list->function_size / sizeof *code; i++)
        list->is_dropped = code[i] != list->function_code[i] && code[i] != JP_BREAKPOINT;
}

void jp_gdb_drop_unloaded(void) {
    for (list *list = gdb.lists; list; list = list->next) {
        if (list->is_dropped || !list->function_size)
            continue;
        jp_libraries_while_held(check_loaded, list);
        if (list->is_dropped)
            forget_all(list);
    }
}

void jp_gdb_leave_to_adapter(uintptr_t descriptor) {
    jp_os_lock(JP_LOCK_JIT_LISTS);
    gdb.left_to_adapter = descriptor;
    for (list *list = gdb.lists; list; list = list->next) {
        if ((uintptr_t)list->descriptor == descriptor) {
            list->is_left_to_adapter = true;
            forget_all(list);
        }
    }
    jp_os_unlock(JP_LOCK_JIT_LISTS);
}

void jp_gdb_leave_to_interpreter(const void *address) {
    Dl_info library;
    if (!dladdr(address, &library))
        return;
    jp_os_lock(JP_LOCK_JIT_LISTS);
    gdb.interpreter_base = (uintptr_t)library.dli_fbase;
    jp_os_unlock(JP_LOCK_JIT_LISTS);
}

void jp_gdb_name_source(const char *folder, const char *name, const char *file, int first_line) {
    jp_os_lock(JP_LOCK_JIT_LISTS);
    for (list *list = gdb.lists; list; list = list->next) {
        if (strncmp(list->path, folder, strlen(folder)))
            continue;
        free(list->source.name);
        free(list->source.file);
        list->source =
            (jp_object_source){name ? strdup(name) : NULL, file ? strdup(file) : NULL, first_line};
    }
    jp_os_unlock(JP_LOCK_JIT_LISTS);
}

static bool has_been_used(const list *list) {
    jp_gdb_descriptor now;
    return jp_os_copy((uintptr_t)list->descriptor, sizeof now, &now) && (now.first || now.action);
}

/* If the interpreter exports a list too, the loader binds the library to that one. It cannot be
 * followed, since the interpreter frees entries of its own there without calling the function. */
static bool may_fill_interpreters_list(const list *library) {
    for (const list *list = gdb.lists; list && library->is_exported; list = list->next)
        if (list->base == gdb.interpreter_base && list->is_exported)
            return has_been_used(list);
    return false;
}

static const char *refusal_to_report(const list *list) {
    if (list->is_dropped || list->is_left_to_adapter || list->has_reported_refusal)
        return NULL;
    if (has_been_used(list))
        return list->refusal;
    return may_fill_interpreters_list(list) ? "Python's own takes its place" : NULL;
}

bool jp_gdb_take_refusal(char *text, size_t capacity) {
    jp_os_lock(JP_LOCK_JIT_LISTS);
    list *list = gdb.lists;
    const char *refusal = NULL;
    while (list && !(refusal = refusal_to_report(list)))
        list = list->next;
    if (list) {
        snprintf(text, capacity, "%s (__jit_debug_register_code: %s)", list->path, refusal);
        list->has_reported_refusal = true;
    }
    jp_os_unlock(JP_LOCK_JIT_LISTS);
    return list != NULL;
}
