/* Registering the functions of an object file that a JIT has loaded, on any thread and with no
 * Python. Not for handlers. */
#ifndef JP_GDB_JIT_OBJECTS_H
#define JP_GDB_JIT_OBJECTS_H

#include "base/buffer.h"
#include "registry/region.h"

/* The function of some language that an object was compiled from. */
typedef struct {
    char *name, *file; /* or NULL */
    int first_line;
} jp_object_source;

/* Adds a jitprof_region pointer to `regions` for each function, as found code. The file is
 * relocatable or linked, and its sections' addresses are where they were loaded. Whatever is
 * malformed, or overlaps other found code, is left out. */
void jp_object_register(jp_image *image, const jp_object_source *source, jp_buffer *regions);

#endif
