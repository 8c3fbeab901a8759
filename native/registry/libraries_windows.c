/* The loader reports each DLL before any of its code runs, and again before it unmaps it. So the
 * registry is never behind, and a library that a walk has found stays until the walk ends. */
#include "registry/libraries.h"

#include "os/system_windows.h"

#include <psapi.h>
#include <stdio.h>
#include <string.h>

#include "binary/pe.h"
#include "os/os.h"
#include "registry/library_description.h"
#include "registry/pe/image_region.h"
#include "registry/registry.h"

static const IMAGE_NT_HEADERS64 *headers_of(const uint8_t *base) {
    return (const IMAGE_NT_HEADERS64 *)jp_pe_headers(base);
}

/* The time of linking and the sizes. The loader rewrites the field that follows them. */
static jp_identity identity_of(const uint8_t *base) {
    const uint8_t *headers = jp_pe_headers(base);
    return (jp_identity){headers, offsetof(IMAGE_NT_HEADERS64, OptionalHeader.ImageBase),
                         (uint64_t)(headers - base), false};
}

static void add(const uint8_t *base, const wchar_t *path, size_t length,
                enum jp_lifetime lifetime) {
    static jp_unlisted_library described; /* under the loader's lock */
    const IMAGE_NT_HEADERS64 *headers = headers_of(base);
    char *narrow = jp_windows_narrow(path, length);
    if (!narrow || headers->FileHeader.Machine != IMAGE_FILE_MACHINE_AMD64) {
        free(narrow);
        return;
    }
    const IMAGE_SECTION_HEADER *section = IMAGE_FIRST_SECTION(headers);
    const DWORD is_code = IMAGE_SCN_MEM_EXECUTE | IMAGE_SCN_MEM_READ;
    for (unsigned left = headers->FileHeader.NumberOfSections; left; left--, section++) {
        if ((section->Characteristics & is_code) != is_code || !section->Misc.VirtualSize)
            continue;
        jp_library_describe(&(jp_library_code){(uintptr_t)base + section->VirtualAddress,
                                               section->Misc.VirtualSize, section->VirtualAddress,
                                               identity_of(base), narrow},
                            &described);
        jp_pe_attach(&described.region, base);
        jp_region *region = jp_library_copy(&described, lifetime);
        if (region)
            jp_registry_replace(NULL, region);
    }
    free(narrow);
}

static void remove_all_in(uintptr_t start, size_t size) {
    for (jp_region *region;
         (region = jp_registry_find_in(JP_LAYER_LIBRARIES, start, start + size));)
        jp_registry_remove(region);
    jp_registry_await_readers();
}

/* As Microsoft documents LdrDllNotification. */
typedef struct {
    ULONG flags;
    const UNICODE_STRING *path, *name;
    const uint8_t *base;
    ULONG size;
} notice;

static void CALLBACK follow(ULONG reason, const notice *notice, void *context) {
    enum { LOADED = 1, UNLOADED = 2 };
    (void)context;
    if (jp_windows_is_exiting())
        return;
    DWORD programs_error = GetLastError();
    jp_os_lock(JP_LOCK_LIBRARIES);
    if (reason == LOADED)
        add(notice->base, notice->path->Buffer, notice->path->Length / sizeof(wchar_t),
            JP_UNLOADABLE);
    else if (reason == UNLOADED)
        remove_all_in((uintptr_t)notice->base, notice->size);
    jp_os_unlock(JP_LOCK_LIBRARIES);
    SetLastError(programs_error);
}

static bool is_among(const jp_buffer *modules, HMODULE module) {
    JP_FOR_EACH(HMODULE, each, modules)
        if (*each == module)
            return true;
    return false;
}

/* The program and what it imports, which can never be unloaded. */
static void list_permanent(HMODULE module, jp_buffer *found) {
    if (!module || found->failed || is_among(found, module))
        return;
    jp_buffer_add(found, &module, sizeof module);
    const uint8_t *base = (const uint8_t *)module;
    jp_cursor imports = jp_pe_directory(base, JP_PE_IMPORTS);
    for (const IMAGE_IMPORT_DESCRIPTOR *each = (const void *)imports.at;
         !imports.failed && each->Name; each++)
        list_permanent(GetModuleHandleA((const char *)base + each->Name), found);
}

static void add_those_loaded(void) {
    enum { LONGEST_WIDE_PATH = 1 << 15 };
    DWORD size = 0;
    K32EnumProcessModules(GetCurrentProcess(), NULL, 0, &size);
    HMODULE *modules = calloc(1, size + 1);
    wchar_t *path = malloc(LONGEST_WIDE_PATH * sizeof *path);
    jp_buffer permanent = {0};
    list_permanent(GetModuleHandleW(NULL), &permanent);
    if (modules && path && K32EnumProcessModules(GetCurrentProcess(), modules, size, &(DWORD){0}))
        for (size_t i = 0; i < size / sizeof *modules && modules[i]; i++)
            add((const uint8_t *)modules[i], path,
                GetModuleFileNameW(modules[i], path, LONGEST_WIDE_PATH),
                is_among(&permanent, modules[i]) ? JP_PERMANENT : JP_UNLOADABLE);
    jp_buffer_free(&permanent);
    free(path);
    free(modules);
}

static bool has_code(uintptr_t address, const uint8_t *code, size_t size) {
    unsigned ticket = jp_registry_enter();
    const jp_region *region = jp_registry_find(address + size - 1);
    bool is_there = region && region->layer == JP_LAYER_LIBRARIES && region->start <= address &&
                    !memcmp((const void *)address, code, size);
    jp_registry_leave(ticket);
    return is_there;
}

/* The loader's lock is held here, so nothing comes or goes between the listing and the notices. */
JP_AT_LOAD(follow_the_loader) {
    static const char *const ROOTS[JP_COUNT(jp_pe_roots)] = {
        "RtlUserThreadStart", "LdrInitializeThunk", "RtlUserFiberStart"};
    for (size_t i = 0; i < JP_COUNT(ROOTS); i++)
        jp_pe_roots[i] = (uintptr_t)jp_windows_export(L"ntdll", ROOTS[i]);
    jp_windows_library_has_code = has_code;
    typedef NTSTATUS(NTAPI * subscriber)(ULONG, void(CALLBACK *)(ULONG, const notice *, void *),
                                         void *, void **);
    subscriber subscribe = (subscriber)jp_windows_export(L"ntdll", "LdrRegisterDllNotification");
    void *subscription;
    if (subscribe && NT_SUCCESS(subscribe(0, follow, NULL, &subscription)))
        add_those_loaded();
}

static const char *export_at(const uint8_t *base, uintptr_t function) {
    jp_cursor table = jp_pe_directory(base, JP_PE_EXPORTS);
    const IMAGE_EXPORT_DIRECTORY *exports = (const void *)table.at;
    for (DWORD i = 0; !table.failed && i < exports->NumberOfNames; i++) {
        WORD ordinal = ((const WORD *)(base + exports->AddressOfNameOrdinals))[i];
        if (ordinal < exports->NumberOfFunctions &&
            (uintptr_t)base + ((const DWORD *)(base + exports->AddressOfFunctions))[ordinal] ==
                function)
            return (const char *)base + ((const DWORD *)(base + exports->AddressOfNames))[i];
    }
    return NULL;
}

static char *name_in(const jp_region *library, uintptr_t address) {
    jp_fde fde;
    const uint8_t *base = (const uint8_t *)library->library.base;
    const char *exported =
        export_at(base, jp_region_find_fde(library, address, &fde) ? fde.start : address);
    if (exported)
        return strdup(exported);
    /* The description ends in the path. */
    const uint8_t *end = library->description + library->description_size, *file = end;
    while (file > library->description && file[-1] != '\\')
        file--;
    return jp_text_new("%.*s+%#x", (int)(end - file), (const char *)file,
                       (unsigned)(address - library->library.base));
}

char *jp_libraries_name(uintptr_t address, uint64_t library_id) {
    jp_os_lock(JP_LOCK_LIBRARIES);
    const jp_region *region = jp_registry_find_in(JP_LAYER_LIBRARIES, address, address + 1);
    char *name = region && region->id == library_id ? name_in(region, address)
                                                    : strdup("<unloaded library>");
    jp_os_unlock(JP_LOCK_LIBRARIES);
    return name;
}
