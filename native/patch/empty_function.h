/* Hooking a function that is empty so that a debugger can set a breakpoint in it. Each
 * platform implements this header. None of it is for handlers. */
#ifndef JP_PATCH_EMPTY_FUNCTION_H
#define JP_PATCH_EMPTY_FUNCTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Has each later call run `callback(data)`, with every register kept. Other threads may be in the
 * function meanwhile, but its library must not be unloaded. Returns NULL, or why it was left alone.
 */
const char *jp_empty_function_hook(uintptr_t address, size_t size, void (*callback)(void *),
                                   void *data);

/* Maps a copy of the code at exactly this address, for good. False if its pages are not free. */
bool jp_place_code(uintptr_t address, const void *code, size_t size);

/* Writes to read-only memory as a debugger does, with no change to its protection. */
bool jp_overwrite(uintptr_t address, const void *bytes, size_t size);

#endif
