/* Regions whose rules come from a Mach-O image's tables. The system's own lookup takes a lock. */
#ifndef JP_REGISTRY_MACHO_IMAGE_REGION_H
#define JP_REGISTRY_MACHO_IMAGE_REGION_H

#include "binary/macho/image.h"
#include "registry/region.h"

/* A library's region, or NULL when out of memory. Not for handlers. */
jp_region *jp_macho_new_region(const jp_macho_image *image, const char *path,
                               enum jp_lifetime lifetime);

/* Functions that the tables describe wrongly. Set them before any walk. */
typedef struct {
    uintptr_t roots[3];      /* threads begin in these */
    uintptr_t signal_caller; /* without DWARF, its frame would skip the interrupted function */
} jp_macho_special_functions;

extern jp_macho_special_functions jp_macho_special;

#endif
