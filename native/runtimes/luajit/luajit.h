/* What the Python package calls to follow LuaJIT 2.1. cffi reads this file too. Not for handlers.
 */
#ifndef JP_LUAJIT_LUAJIT_H
#define JP_LUAJIT_LUAJIT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/platform.h"

/* Offsets from a VM's global state, which change more often than its objects do. */
typedef struct {
    uint32_t vm_state, trace_base, dispatch, traces;
} jp_luajit_offsets;

JP_EXPORT extern jp_luajit_offsets jp_luajit_layout;

/* Follows every VM of the library that has this `lua_loadx`, with the traces that it has already.
 * Returns NULL, or why it cannot. */
JP_EXPORT const char *jp_luajit_follow(uintptr_t lua_loadx);

/* Closes its regions and restores the library's calls. */
JP_EXPORT void jp_luajit_unfollow(void);

/* For a probe to call through the FFI. If `is_wanted`, the first notes the caller's Lua frames and
 * their native frame, which the second returns as text. */
JP_EXPORT void jp_luajit_probe_capture(int is_wanted);
JP_EXPORT const char *jp_luajit_probe_result(void);

#endif
