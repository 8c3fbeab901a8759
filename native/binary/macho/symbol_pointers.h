/* The symbol pointers of a 64-bit Mach-O file that dyld has accepted and laid out. */
#ifndef JP_BINARY_MACHO_SYMBOL_POINTERS_H
#define JP_BINARY_MACHO_SYMBOL_POINTERS_H

#include <stdbool.h>
#include <stdint.h>

typedef void (*jp_macho_slot_visitor)(void **slot, bool is_bound, void *data);

/* Visits each pointer to the function that C calls `name`. */
void jp_macho_visit_slots(const uint8_t *base, const char *name, jp_macho_slot_visitor visit,
                          void *data);

#endif
