/* Which machine and system this is built for. Nothing else tests compiler macros for that. */
#ifndef JP_BASE_PLATFORM_H
#define JP_BASE_PLATFORM_H

#if defined(__linux__)
#define JP_ON_LINUX 1
#elif defined(__APPLE__)
#define JP_ON_MACOS 1
#elif defined(_WIN32)
#define JP_ON_WINDOWS 1
#else
#error "jitprof runs on Linux, macOS and Windows"
#endif

/* On Linux a thread samples itself, in a signal handler. Elsewhere another thread suspends it, and
 * "handler" means that thread, for as long as it does. */
#ifndef JP_ON_LINUX
#define JP_SUSPENDS 1
#endif

/* The unwinder only reads memory, so a test may build it for another machine than its own. */
#if !defined(JP_ON_X86_64) && !defined(JP_ON_AARCH64)
#if defined(__x86_64__) || defined(_M_X64)
#define JP_ON_X86_64 1
#elif defined(__aarch64__) && !defined(JP_ON_WINDOWS)
#define JP_ON_AARCH64 1
#else
#error "jitprof runs on x86-64 and, but for Windows, on aarch64"
#endif
#elif defined(JP_ON_AARCH64) && !defined(__aarch64__)
#define JP_IS_FOREIGN_MACHINE 1
#endif

#ifdef JP_ON_X86_64
#include "base/abi_x86_64.h"
#else
#include "base/abi_aarch64.h"
#endif

/* Seen from outside the shared library. */
#ifndef JP_ON_WINDOWS
#define JP_EXPORT __attribute__((visibility("default")))
#elif defined(JITPROF_PRIVATE_BUILDING)
#define JP_EXPORT __declspec(dllexport)
#else
#define JP_EXPORT __declspec(dllimport)
#endif

#ifdef _MSC_VER
#include "base/compiler_msvc.h"
#else
#include "base/compiler_gnu.h"
#endif

#define JP_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* A binary search that is safe in a handler. It declares `result` as the number of items, of
 * `count`, for which `test` holds. Those must come first. `test` reads the item's index as `i`. */
#define JP_PARTITION_POINT(result, count, test)                                                    \
    size_t result = 0;                                                                             \
    for (size_t above_ = (count), i; i = (result + above_) / 2, result < above_;)                  \
    (test) ? (result = i + 1) : (above_ = i)

#endif
