/* What the files for Windows share. None of it is for handlers. */
#ifndef JP_OS_SYSTEM_WINDOWS_H
#define JP_OS_SYSTEM_WINDOWS_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <winternl.h>

#include "base/platform.h"

enum { JP_NS_PER_WINDOWS_TICK = 100 };

static inline uint64_t jp_windows_ns(FILETIME time) {
    return ((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) * JP_NS_PER_WINDOWS_TICK;
}

/* Between UTF-8 and the system's text. The caller frees the result, which is NULL on failure. */
wchar_t *jp_windows_widen(const char *text);
char *jp_windows_narrow(const wchar_t *text, size_t length);

/* The last error, as an errno value. */
int jp_windows_errno(void);

/* An export of a DLL that is loaded, or NULL. It is for what no import library has. */
typedef void (*jp_windows_function)(void);
jp_windows_function jp_windows_export(const wchar_t *library, const char *name);

/* Fills in attributes that give an object to this process's user alone. Free the descriptor with
 * LocalFree. */
bool jp_windows_owner_only(SECURITY_ATTRIBUTES *attributes);

/* By its count of cycles, where the system keeps one. */
uint64_t jp_windows_thread_cpu_ns(HANDLE thread);

/* Whether a library's code has these bytes at `address`. The registry sets it as the core loads,
 * since VirtualQuery would go through all the pages of a large library. It alone is handler-safe.
 */
extern bool (*jp_windows_library_has_code)(uintptr_t address, const uint8_t *code, size_t size);

/* Whether ExitProcess has killed the other threads, with whatever locks they held. */
bool jp_windows_is_exiting(void);

void jp_windows_name_this_thread(const char *name);

/* Has `end` called on each thread that ends, before its thread-local variables are freed. There is
 * one `end` for the whole process. */
void jp_windows_on_thread_end(void (*end)(void));

#endif
