/* Nothing runs inside a VM. LuaJIT registers each area that it makes for traces with the C++
 * unwinder, and deregisters it, and it loads all code through one function: those three calls are
 * redirected. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "os/mappings_linux.h"
#include "os/os.h"
#include "patch/imports.h"
#include "registry/generated_code.h"
#include "registry/registry.h"
#include "runtimes/luajit/vm.h"
#include "unwind/region_hooks.h"

jp_luajit_offsets jp_luajit_layout = {
    .vm_state = 184, .trace_base = 384, .dispatch = 4000, .traces = 1128};

/* An area starts with this, at a page boundary. Its unwind record follows. */
typedef struct {
    uintptr_t next, size;
} area_header;

typedef struct area {
    uintptr_t start;
    jitprof_region *region;
    struct area *next;
} area;

/* Under JP_LOCK_ADAPTER. The interpreter's code is in the list too. */
static struct {
    area *areas;
    bool is_following;
} luajit;

static uintptr_t library[2], library_address; /* set before any hook can run */

static bool add_area(uintptr_t start, size_t size, const char *name) {
    jitprof_code code = {.address = (const void *)start,
                         .size = size,
                         .name = name,
                         .hook = jp_luajit_stack_offset,
                         .frames_hook = jp_luajit_read_frames,
                         .hook_data = library};
    jp_code_extras extras = {.is_plumbing = true, .was_found = true};
    area *added = luajit.is_following ? malloc(sizeof *added) : NULL;
    jitprof_region *region = added ? jp_code_register(&code, &extras) : NULL;
    if (region)
        *added = (area){start, region, luajit.areas}, luajit.areas = added;
    else
        free(added);
    return region != NULL;
}

/* With a start of 0, all of them. */
static void remove_areas(uintptr_t start) {
    for (area **link = &luajit.areas, *found; (found = *link);) {
        if (start && found->start != start) {
            link = &found->next;
            continue;
        }
        *link = found->next;
        jitprof_close_code(found->region);
        free(found);
    }
}

static void change_area(uintptr_t start, size_t size) {
    int saved_errno = errno; /* the FFI shows it to the program */
    jp_os_lock(JP_LOCK_ADAPTER);
    remove_areas(start);
    if (size)
        add_area(start, size, "LuaJIT traces");
    jp_os_unlock(JP_LOCK_ADAPTER);
    errno = saved_errno;
}

static void register_frame(const void *record);
static void deregister_frame(const void *record);
static int load(lua_thread *thread, void *reader, void *data, const char *chunk, const char *mode);

static jp_import register_import = {"__register_frame", register_frame, NULL};
static jp_import deregister_import = {"__deregister_frame", deregister_frame, NULL};
static jp_import load_import = {"lua_loadx", load, NULL};

static void register_frame(const void *record) {
    ((__typeof__(register_frame) *)register_import.original)(record);
    const area_header *header = (const area_header *)record - 1;
    if ((uintptr_t)header % JP_PAGE == 0)
        change_area((uintptr_t)header, header->size);
}

static void deregister_frame(const void *record) {
    change_area((uintptr_t)record - sizeof(area_header), 0);
    ((__typeof__(deregister_frame) *)deregister_import.original)(record);
}

static void name_loaded(void *address) {
    const lua_thread *thread = thread_at((uintptr_t)address);
    if (thread)
        jp_luajit_name_chunk(prototype_of(function_in(word_at(thread->top - SLOT))));
}

static int load(lua_thread *thread, void *reader, void *data, const char *chunk, const char *mode) {
    int status = ((__typeof__(load) *)load_import.original)(thread, reader, data, chunk, mode);
    int saved_errno = errno;
    if (status == 0)
        jp_hooks_with_reads(name_loaded, thread);
    errno = saved_errno;
    return status;
}

/* The record names a function of the library, which handles errors in traces. */
static void add_areas_in(void *context) {
    enum { AUGMENTATION_AT = 9, HANDLER_AT = 18 };
    const jp_mapping *mapping = context;
    for (uintptr_t start = mapping->start, size; start < mapping->end; start += size) {
        uintptr_t record = start + sizeof(area_header), handler = word_at(record + HANDLER_AT);
        char augmentation[4];
        size = word_at(start + offsetof(area_header, size));
        if (!copy_from(record + AUGMENTATION_AT, augmentation, sizeof augmentation) ||
            memcmp(augmentation, "zPR", sizeof augmentation) || handler < library[0] ||
            handler >= library[1] || !size || size % JP_PAGE || size > mapping->end - start)
            return;
        add_area(start, size, "LuaJIT traces"); /* refused if it is known */
    }
}

static void add_existing_areas(const jp_mapping *mapping, void *context) {
    (void)context;
    if (mapping->path[0] || mapping->access[0] != 'r')
        return;
    jp_os_lock(JP_LOCK_ADAPTER); /* which keeps a known area from being unmapped */
    jp_hooks_with_reads(add_areas_in, (void *)mapping);
    jp_os_unlock(JP_LOCK_ADAPTER);
}

/* It is the one function whose first rule is not that of an entry. */
static bool find_interpreter(const jp_region *region, jp_fde *fde, jp_fde *ffi_call) {
    static jp_cfi_scratch scratch;
    for (uintptr_t at = region->start; at < region->end; at += JP_PAGE) {
        const jp_cfi_row *row =
            jp_region_find_fde(region, at, fde) ? jp_cfi_run(fde, fde->start, &scratch) : NULL;
        if (row && jp_cfi_simplify(fde, row).stack_offset == C_FRAME_SIZE &&
            jp_region_find_fde(region, fde->end, ffi_call) &&
            jp_luajit_find_parts(fde->start, fde->end, ffi_call->end))
            return true;
    }
    return false;
}

const char *jp_luajit_follow(uintptr_t lua_loadx) {
    jp_libraries_refresh();
    jp_fde interpreter, ffi_call;
    unsigned ticket = jp_registry_enter();
    const jp_region *region = jp_registry_find(lua_loadx);
    bool is_found = region && find_interpreter(region, &interpreter, &ffi_call);
    if (is_found)
        library[0] = region->start, library[1] = region->end;
    jp_registry_leave(ticket);
    if (!is_found)
        return "its interpreter is not the known one";

    jp_os_lock(JP_LOCK_ADAPTER);
    luajit.is_following = true;
    size_t size = interpreter.end + JP_LUAJIT_FFI_PROLOGUE - interpreter.start;
    bool is_added = add_area(interpreter.start, size, "LuaJIT interpreter") &&
                    add_area(ffi_call.end - 1, 1, "LuaJIT interpreter");
    jp_os_unlock(JP_LOCK_ADAPTER);
    if (!is_added)
        return jitprof_error();
    library_address = lua_loadx;
    load_import.original = (void *)lua_loadx;
    /* Deregistration comes first, so that every area that is added is also removed. */
    if (!jp_import_redirect(library_address, &deregister_import) ||
        !jp_import_redirect(library_address, &register_import) ||
        !jp_import_redirect(library_address, &load_import))
        return "its calls cannot be redirected";
    jp_mappings_visit(add_existing_areas, NULL);
    return NULL;
}

void jp_luajit_unfollow(void) {
    jp_os_lock(JP_LOCK_ADAPTER);
    luajit.is_following = false;
    remove_areas(0);
    jp_os_unlock(JP_LOCK_ADAPTER);
    jp_import_restore(library_address, &load_import);
    jp_import_restore(library_address, &register_import);
    jp_import_restore(library_address, &deregister_import);
}

static char probe_result[256];

static void format_probe_result(const jitprof_stack *stack, void *data) {
    (void)data;
    size_t first = stack->frame_count, used = 0;
    while (first && stack->frames[first - 1].kind == JITPROF_FRAME_NATIVE)
        first--;
    size_t end = first;
    while (first && stack->frames[first - 1].kind == JITPROF_FRAME_VIRTUAL)
        first--;
    for (size_t i = first ? first - 1 : 0; i < end && used < sizeof probe_result; i++)
        used += (size_t)snprintf(probe_result + used, sizeof probe_result - used, "%s:%d ",
                                 stack->frames[i].name, stack->frames[i].line);
    if (used < sizeof probe_result)
        snprintf(probe_result + used, sizeof probe_result - used, "%s", stack->state);
}

void jp_luajit_probe_capture(int is_wanted) {
    if (is_wanted && jitprof_dump_stack(0, format_probe_result, NULL))
        probe_result[0] = '\0';
}

const char *jp_luajit_probe_result(void) {
    return probe_result;
}
