/* Regions whose rules come from a PE image's tables. */
#ifndef JP_REGISTRY_PE_IMAGE_REGION_H
#define JP_REGISTRY_PE_IMAGE_REGION_H

#include "registry/region.h"
#include "tables/pe/tables.h"

/* Gives a library's region the tables of the image at `base`, which must outlive it. */
void jp_pe_attach(jp_region *library, const uint8_t *base);

#endif
