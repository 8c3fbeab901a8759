#include "registry/libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/bytes.h"
#include "os/loader_linux.h"
#include "registry/libraries_linux.h"
#include "registry/library_description.h"
#include "registry/registry.h"

typedef struct dl_phdr_info library;

static bool is_code(const Elf64_Phdr *segment) {
    return segment->p_type == PT_LOAD && (segment->p_flags & PF_X) && (segment->p_flags & PF_R) &&
           segment->p_memsz > 0 && segment->p_memsz <= UINT32_MAX;
}

static const uint8_t *start_of(const library *library, const Elf64_Phdr *segment) {
    return (const uint8_t *)(library->dlpi_addr + segment->p_vaddr);
}

static const Elf64_Phdr *segment_holding(const library *library, uintptr_t address, size_t size) {
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        uintptr_t offset = address - library->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_R) && offset < segment->p_memsz &&
            size <= segment->p_memsz - offset)
            return segment;
    }
    return NULL;
}

static bool is_mapped(const library *library, const Elf64_Phdr *part) {
    return segment_holding(library, (uintptr_t)start_of(library, part), part->p_memsz) != NULL;
}

static jp_cfi_tables find_tables(const library *library) {
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *part = &library->dlpi_phdr[i];
        if (part->p_type != PT_GNU_EH_FRAME || !is_mapped(library, part))
            continue;
        jp_cfi_tables tables = {.header = start_of(library, part)};
        tables.header_end = tables.header + part->p_memsz;
        const Elf64_Phdr *frames =
            segment_holding(library, (uintptr_t)jp_cfi_frames_start(&tables), 1);
        if (!frames)
            break;
        tables.low = start_of(library, frames);
        tables.high = tables.low + frames->p_memsz;
        return tables;
    }
    return (jp_cfi_tables){0};
}

static bool find_build_id(const library *library, const Elf64_Phdr *part, jp_identity *found) {
    const uint8_t *start = start_of(library, part);
    jp_cursor notes = {start, start + part->p_memsz, false};
    uint64_t padding = part->p_align == 8 ? 7 : 3;
    while (notes.at < notes.end) {
        uint64_t name_size = jp_cursor_unsigned(&notes, 4), size = jp_cursor_unsigned(&notes, 4);
        uint64_t type = jp_cursor_unsigned(&notes, 4);
        const uint8_t *name = jp_cursor_take(&notes, name_size).at;
        jp_cursor_take(&notes, -(uint64_t)(notes.at - start) & padding);
        const uint8_t *value = jp_cursor_take(&notes, size).at;
        if (!notes.failed && type == NT_GNU_BUILD_ID && name_size == 4 && !memcmp(name, "GNU", 4) &&
            size >= 8 && size <= JP_LARGEST_IDENTITY) {
            *found = (jp_identity){value, size, part->p_offset + (uint64_t)(value - start), true};
            return true;
        }
        jp_cursor_take(&notes, -(uint64_t)(notes.at - start) & padding);
    }
    return false;
}

/* The build id, or failing that the headers, which hold the size of everything in the file. */
static bool find_identity(const library *library, jp_identity *found) {
    *found = (jp_identity){0};
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *part = &library->dlpi_phdr[i];
        if (part->p_type == PT_NOTE && is_mapped(library, part) &&
            find_build_id(library, part, found))
            return true;
        if (part->p_type == PT_LOAD && part->p_offset == 0 && (part->p_flags & PF_R) &&
            part->p_filesz >= sizeof(Elf64_Ehdr)) {
            found->bytes = start_of(library, part);
            found->size =
                part->p_filesz < JP_LARGEST_IDENTITY ? part->p_filesz : JP_LARGEST_IDENTITY;
        }
    }
    return found->bytes != NULL;
}

uint64_t jp_libraries_hash_build(const struct dl_phdr_info *info) {
    jp_identity identity;
    return find_identity(info, &identity) ? jp_hash(0, identity.bytes, identity.size) : 0;
}

static jp_fingerprint fingerprint_of(const jp_identity *identity) {
    jp_fingerprint fingerprint;
    /* A build id may be only 8 bytes long, but its note's header comes first. Of an ELF header,
     * the offsets of the two tables say most. */
    const uint8_t *bytes = identity->is_build_id
                               ? identity->bytes + identity->size - sizeof fingerprint.words
                               : identity->bytes + offsetof(Elf64_Ehdr, e_phoff);
    fingerprint.address = (uintptr_t)bytes;
    memcpy(fingerprint.words, bytes, sizeof fingerprint.words);
    return fingerprint;
}

/* Handler-safe. */
static bool describe(const library *library, const Elf64_Phdr *code, jp_unlisted_library *out) {
    jp_identity identity;
    if (!find_identity(library, &identity))
        return false;
    jp_library_describe(&(jp_library_code){(uintptr_t)start_of(library, code), code->p_memsz,
                                           code->p_vaddr, identity, library->dlpi_name},
                        out);
    out->region.library.tables = find_tables(library);
    out->region.library.fingerprint = fingerprint_of(&identity);
    return true;
}

/* Libraries that a handler finds before the next refresh */

/* glibc 2.35's _dl_find_object, declared here so that one binary serves older versions too. */
typedef struct {
    unsigned long long flags;
    uintptr_t map_start, map_end;
    struct link_map *link_map;
    unsigned long long rest[16];
} loaded_object;
static int (*find_object)(void *address, loaded_object *result);

JP_AT_LOAD(look_up_find_object) {
    find_object = (int (*)(void *, loaded_object *))dlsym(RTLD_DEFAULT, "_dl_find_object");
    dlerror(); /* leave no error behind for the program to find */
}

bool jp_libraries_find_unlisted(uintptr_t address, jp_memory *memory, jp_unlisted_library *found) {
    loaded_object object;
    if (!find_object || find_object((void *)address, &object) != 0)
        return false;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)object.map_start;
    if (!jp_memory_is_readable(memory, object.map_start, sizeof *header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > JP_PAGE)
        return false;
    library library = {.dlpi_addr = object.link_map->l_addr,
                       .dlpi_name = object.link_map->l_name,
                       .dlpi_phdr = (const Elf64_Phdr *)(object.map_start + header->e_phoff),
                       .dlpi_phnum = header->e_phnum};
    const Elf64_Phdr *code = segment_holding(&library, address, 1);
    return code && is_code(code) && describe(&library, code, found);
}

/* The listed libraries, under JP_LOCK_LIBRARIES */

static struct {
    jp_buffer regions; /* of pointers, by address */
    unsigned long long loader_changes;
} listed;

typedef struct {
    jp_buffer found;
    bool started, unchanged;
    bool past_loader; /* the loader lists itself after libraries that came with the process */
} scan;

/* The vDSO has no file, so its names have to travel in the recording. */
static jp_image *image_if_vdso(const library *library, const Elf64_Phdr *code) {
    const uint8_t *start = start_of(library, code) - code->p_offset;
    if ((uintptr_t)start != getauxval(AT_SYSINFO_EHDR))
        return NULL;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)start;
    return jp_image_new(start, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
}

static int scan_library(struct dl_phdr_info *info, size_t size, void *data) {
    static jp_unlisted_library described;
    static char program[PATH_MAX];
    (void)size;
    scan *scan = data;
    library library = *info;
    if (!scan->started) { /* the program comes first, and has no name */
        scan->started = true;
        scan->unchanged = listed.loader_changes == info->dlpi_adds + info->dlpi_subs;
        if (scan->unchanged)
            return 1;
        listed.loader_changes = info->dlpi_adds + info->dlpi_subs;
        if (program[0] || readlink("/proc/self/exe", program, sizeof program - 1) > 0)
            library.dlpi_name = program;
    }
    enum jp_lifetime lifetime = scan->past_loader ? JP_UNLOADABLE : JP_PERMANENT;
    for (size_t i = 0; i < library.dlpi_phnum; i++) {
        const Elf64_Phdr *code = &library.dlpi_phdr[i];
        jp_region *region;
        if (is_code(code) && describe(&library, code, &described) &&
            (region = jp_library_copy(&described, lifetime))) {
            region->image = image_if_vdso(&library, code);
            JP_BUFFER_PUSH(&scan->found, region);
            if (scan->found.failed)
                jp_region_free(region);
        }
    }
    /* A program that was started by naming the loader has no AT_BASE. */
    scan->past_loader |= library.dlpi_addr == getauxval(AT_BASE) && library.dlpi_addr != 0;
    scan->past_loader |= getauxval(AT_BASE) == 0;
    return 0;
}

static int by_address(const void *left, const void *right) {
    uintptr_t a = (*(jp_region *const *)left)->start, b = (*(jp_region *const *)right)->start;
    return (a > b) - (a < b);
}

/* Makes the registry hold `found`, and keeps the regions that it holds already. */
static void replace_listed(jp_buffer found) {
    jp_region **regions = (jp_region **)found.bytes;
    size_t count = JP_BUFFER_COUNT(jp_region *, &found), kept = 0;
    if (count)
        qsort(regions, count, sizeof *regions, by_address);
    JP_FOR_EACH(jp_region *, old, &listed.regions) {
        jp_region **same = count ? bsearch(old, regions, count, sizeof *old, by_address) : NULL;
        if (same && (*same)->id == (*old)->id) {
            jp_region_free(*same);
            *same = *old;
        } else {
            jp_registry_remove(*old);
        }
    }
    for (size_t i = 0; i < count; i++)
        if (jp_registry_find_in(JP_LAYER_LIBRARIES, regions[i]->start, regions[i]->end) ==
                regions[i] ||
            jp_registry_replace(NULL, regions[i]) == 0)
            regions[kept++] = regions[i];
    jp_buffer_free(&listed.regions);
    listed.regions = found;
    listed.regions.size = kept * sizeof *regions;
}

void jp_libraries_refresh(void) {
    /* The lock also keeps a fork from copying the loader's own lock while the scan holds it. */
    jp_os_lock(JP_LOCK_LIBRARIES);
    scan scan = {0};
    dl_iterate_phdr(scan_library, &scan);
    if (!scan.unchanged)
        replace_listed(scan.found);
    jp_os_unlock(JP_LOCK_LIBRARIES);
}

typedef struct {
    void (*work)(void *);
    void *context;
} held_call;

static int run_held_call(struct dl_phdr_info *info, size_t size, void *data) {
    (void)info, (void)size;
    const held_call *call = data;
    call->work(call->context);
    return 1;
}

void jp_libraries_while_held(void (*work)(void *), void *context) {
    jp_os_visit_libraries(run_held_call, &(held_call){work, context});
}
