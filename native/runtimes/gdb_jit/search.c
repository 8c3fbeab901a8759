/* Finding the libraries that have a GDB JIT list. Each is looked at once. The list is seldom
 * exported, so that takes a pass over the file's symbol table; but names are the bulk of that, and
 * only those of variables of the right size are read. */
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/hash_table.h"
#include "binary/elf.h"
#include "os/loader_linux.h"
#include "registry/libraries_linux.h"
#include "runtimes/gdb_jit/gdb_jit.h"
#include "sampling/code_source.h"

/* A library that exports one of these has an adapter that knows more of it. */
static const char *const OTHER_ADAPTERS[] = {"LLVMPY_GetVersionInfo",
                                             "wasmtime_module_image_range"};

typedef struct {
    char *path;
    uintptr_t bias, base;
    uint64_t identity;
} library;

/* Under JP_LOCK_JIT_LISTS. */
static struct {
    jp_table without_list; /* by address and identity */
    unsigned long long loads, unloads;
} searched;

static const jp_elf_symbol *find(const jp_elf *elf, uint32_t table_type, int type, size_t least,
                                 size_t most, const char *name) {
    const jp_elf_section *table = jp_elf_section_of_type(elf, table_type);
    /* C++ has very many constants of a descriptor's size. */
    const jp_elf_section *constants = jp_elf_section_named(elf, ".data.rel.ro");
    uint64_t needed = type == STT_OBJECT ? SHF_WRITE : SHF_EXECINSTR;
    size_t count;
    const jp_elf_symbol *symbols = jp_elf_rows(elf, table, sizeof *symbols, &count);
    while (count--) { /* linkers put late the symbols that they have hidden */
        const jp_elf_symbol *symbol = &symbols[count];
        if (symbol->st_size < least || symbol->st_size > most ||
            ELF64_ST_TYPE(symbol->st_info) != type)
            continue;
        const jp_elf_section *section = jp_elf_section_at(elf, symbol->st_shndx);
        if (section && section != constants && (section->sh_flags & needed) &&
            !strcmp(jp_elf_string(elf, table->sh_link, symbol->st_name), name))
            return symbol;
    }
    return NULL;
}

static bool has_another_adapter(const jp_elf *elf) {
    for (size_t i = 0; i < JP_COUNT(OTHER_ADAPTERS); i++)
        if (find(elf, SHT_DYNSYM, STT_FUNC, 0, SIZE_MAX, OTHER_ADAPTERS[i]))
            return true;
    return false;
}

static bool follow_any_list(const library *library, const jp_elf *elf) {
    enum { SIZE = sizeof(jp_gdb_descriptor), SMALL = 16 };
    const char *name = "__jit_debug_register_code", *list_name = "__jit_debug_descriptor";
    uint32_t table = jp_elf_section_of_type(elf, SHT_SYMTAB) ? SHT_SYMTAB : SHT_DYNSYM;
    const jp_elf_symbol *descriptor = find(elf, table, STT_OBJECT, SIZE, SIZE, list_name);
    if (!descriptor || has_another_adapter(elf))
        return false;
    const jp_elf_symbol *function = find(elf, table, STT_FUNC, 1, SMALL, name);
    function = function ? function : find(elf, table, STT_FUNC, SMALL, SIZE_MAX, name);
    return jp_gdb_follow(&(jp_gdb_location){
        .path = library->path,
        .descriptor = library->bias + descriptor->st_value,
        .function = function ? library->bias + function->st_value : 0,
        .function_size = function ? function->st_size : 0,
        .is_exported = find(elf, SHT_DYNSYM, STT_OBJECT, SIZE, SIZE, list_name) != NULL,
        .headers = elf->bytes,
        .headers_size = elf->size < JP_GDB_MOST_HEADERS ? elf->size : JP_GDB_MOST_HEADERS,
        .base = library->base,
    });
}

static bool search(const library *library) {
    int file = open(library->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    struct stat status;
    size_t size = fstat(file, &status) == 0 && S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (bytes == MAP_FAILED)
        return false;
    jp_elf elf;
    bool has_list = jp_elf_open(&elf, bytes, size) && follow_any_list(library, &elf);
    munmap(bytes, size);
    return has_list;
}

/* A library may be rebuilt, and loaded where it was before. */
static uint64_t identity_of(const char *path, const struct dl_phdr_info *info) {
    return jp_hash(jp_libraries_hash_build(info), path, strlen(path));
}

typedef struct {
    jp_buffer libraries;
    bool has_begun, has_unloads;
} listing;

static int list_library(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    listing *listing = data;
    const char *path = info->dlpi_name;
    if (!listing->has_begun) { /* the program comes first, and has no name */
        listing->has_begun = true;
        listing->has_unloads = searched.unloads != info->dlpi_subs;
        if (searched.loads == info->dlpi_adds && !listing->has_unloads)
            return 1;
        searched.loads = info->dlpi_adds, searched.unloads = info->dlpi_subs;
        path = "/proc/self/exe";
    }
    library library = {.bias = info->dlpi_addr, .identity = identity_of(path, info)};
    for (size_t i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_LOAD && info->dlpi_phdr[i].p_offset == 0)
            library.base = library.bias + info->dlpi_phdr[i].p_vaddr;
    if (library.base && !jp_table_find(&searched.without_list, library.base, library.identity) &&
        (library.path = strdup(path)))
        jp_buffer_add(&listing->libraries, &library, sizeof library);
    return 0;
}

void jp_gdb_search(void) {
    listing listing = {0};
    jp_os_lock(JP_LOCK_JIT_LISTS);
    jp_os_visit_libraries(list_library, &listing);
    if (listing.has_unloads)
        jp_gdb_drop_unloaded();
    JP_FOR_EACH(library, each, &listing.libraries) {
        if (!jp_gdb_is_known(each->base) && !search(each))
            jp_table_intern(&searched.without_list, each->base, each->identity, 1);
        free(each->path);
    }
    jp_os_unlock(JP_LOCK_JIT_LISTS);
    jp_buffer_free(&listing.libraries);
}

JP_AT_LOAD(add_gdb_lists) {
    static jp_code_source source = {
        .on = {[JP_BEFORE_RECORDING] = jp_gdb_search, [JP_EACH_ROUND] = jp_gdb_search}};
    jp_code_source_add(&source);
}
