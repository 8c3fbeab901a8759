/* Tells one Python stack from another, for the cache of allocations' stacks. Not for handlers. */
#ifndef JP_CPYTHON_FRAMES_HASH_H
#define JP_CPYTHON_FRAMES_HASH_H

#include "runtimes/cpython/cpython.h"

/* Of the calling thread's frames and zones, with or without the GIL. 0 if one of them runs code
 * that has no id yet. */
uint64_t jp_frames_hash(void);

/* What jp_code_object_id last gave for this live code object, or 0. It does not read the object. */
uint64_t jp_code_object_known_id(const PyCodeObject *code);

#endif
