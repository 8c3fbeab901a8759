/* Keeping the registry in step with the system's loader. Each platform implements this header. */
#ifndef JP_REGISTRY_LIBRARIES_H
#define JP_REGISTRY_LIBRARIES_H

#include "registry/region.h"

/* Registers what was loaded since the last call, and removes what was unloaded. It is cheap when
 * nothing has changed. Not for handlers. */
JP_EXPORT void jp_libraries_refresh(void);

/* Calls `work` while no library can be unloaded. Only Linux has it. Not for handlers. */
void jp_libraries_while_held(void (*work)(void *), void *context);

/* The exported name of the function at `address`, or else "library+0xoffset", if that is still in
 * the library with this id. The caller frees it. Not for handlers, nor for the worker. */
char *jp_libraries_name(uintptr_t address, uint64_t library_id);

/* A region that lives outside the registry, with room for its description. */
typedef struct {
    jp_region region;
    uint8_t description[4800]; /* a path, what identifies the file, and a few numbers */
} jp_unlisted_library;

/* Describes a library loaded since the last refresh, if the system can say which library holds an
 * address without taking a lock. Handler-safe. */
bool jp_libraries_find_unlisted(uintptr_t address, jp_memory *memory, jp_unlisted_library *found);

#endif
