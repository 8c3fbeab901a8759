/* The headers and dynamic tables of a loaded library. Use these inside dl_iterate_phdr, so not in a
 * handler. */
#ifndef JP_BINARY_LOADED_ELF_LINUX_H
#define JP_BINARY_LOADED_ELF_LINUX_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct dl_phdr_info jp_loaded_elf;

/* These three give NULL or 0 if the library has no such thing. */
const Elf64_Phdr *jp_elf_segment_at(const jp_loaded_elf *library, uint32_t type, uintptr_t address);
uint64_t jp_elf_dynamic_value(const jp_loaded_elf *library, int64_t tag);
const void *jp_elf_dynamic_table(const jp_loaded_elf *library, int64_t tag);

/* The first exported symbol of that name, or with `last` its next version; NULL after the last. It
 * needs a GNU hash table. */
Elf64_Sym *jp_elf_next_definition(const jp_loaded_elf *library, const char *name,
                                  const Elf64_Sym *last);

/* A word that the loader fills with the address of a named symbol. */
typedef struct {
    const char *name;
    void **place;
    bool may_be_lazy; /* until its first call, it may lead to a stub in the library itself */
} jp_elf_slot;

typedef void (*jp_elf_slot_visitor)(const jp_loaded_elf *library, const jp_elf_slot *slot,
                                    void *context);
void jp_elf_visit_slots(const jp_loaded_elf *library, jp_elf_slot_visitor visit, void *context);

/* Whether the loader makes this address read-only once it has relocated the library. */
bool jp_elf_is_relro(const jp_loaded_elf *library, uintptr_t address);

/* Makes the page of a relocated library writable, or gives it back the access that it had. The
 * caller holds JP_LOCK_LIBRARIES from one to the other. False if the system refuses. */
bool jp_elf_allow_writing(const jp_loaded_elf *library, const void *address, bool is_allowed);

#endif
