/* What Linux's loader says of a library, for others that list them. */
#ifndef JP_REGISTRY_LIBRARIES_LINUX_H
#define JP_REGISTRY_LIBRARIES_LINUX_H

#include <link.h>
#include <stdint.h>

/* A hash that differs between builds. Only for a callback of dl_iterate_phdr. */
uint64_t jp_libraries_hash_build(const struct dl_phdr_info *info);

#endif
