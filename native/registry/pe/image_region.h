/* The unwind tables of Windows on x86-64, read without the system's help, which takes a lock. */
#ifndef JP_REGISTRY_PE_IMAGE_REGION_H
#define JP_REGISTRY_PE_IMAGE_REGION_H

#include "registry/region.h"

/* Gives a library's region the tables of the image at `base`. */
void jp_pe_attach(jp_region *library, const uint8_t *base);

/* The functions in which threads begin. Set them before any walk. */
extern uintptr_t jp_pe_roots[3];

#endif
