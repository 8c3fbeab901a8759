/* What C11 cannot say, for GCC and Clang. compiler_msvc.h has the same names. */
#ifndef JP_BASE_COMPILER_GNU_H
#define JP_BASE_COMPILER_GNU_H

#include <stdint.h>

#ifdef JP_ON_LINUX
/* The default model may call malloc on first use, which a handler must not. */
#define JP_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) _Thread_local
#else
#define JP_THREAD_LOCAL _Thread_local
#endif

#define JP_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define JP_INLINE __attribute__((always_inline)) static inline
#define JP_NOINLINE __attribute__((noinline))
#define JP_COLD __attribute__((noinline, cold)) /* kept out of its callers' fast path */
#define JP_MAYBE_UNUSED __attribute__((unused))

#if defined(JP_ON_WINDOWS) && !defined(__clang__)
#define JP_LIKE_PRINTF __attribute__((format(gnu_printf, 1, 2)))
#else
#define JP_LIKE_PRINTF __attribute__((format(printf, 1, 2)))
#endif

/* Has a function's last call made by a jump, whatever the build's flags. */
#if defined(__clang__)
#define JP_JUMPS_AT_END __attribute__((no_sanitize("address", "thread")))
#else
#define JP_JUMPS_AT_END __attribute__((optimize("O2"), no_sanitize("address", "thread")))
#endif

/* Stacks and code hold bytes that AddressSanitizer has poisoned; this reads them all the same. */
#define JP_READS_ANYTHING __attribute__((no_sanitize("address", "thread")))

/* The stack pointer of whoever called this function, and where this one returns to. */
#if defined(__clang__) && defined(__aarch64__) /* where its __builtin_dwarf_cfa gives x29 */
#define JP_CALLERS_SP ((uintptr_t)__builtin_sponentry())
#else
#define JP_CALLERS_SP ((uintptr_t)__builtin_dwarf_cfa())
#endif
#define JP_RETURN_ADDRESS ((uintptr_t)__builtin_return_address(0))

/* Begins a function that runs when the library is loaded. Its name is unique in the library. */
#define JP_AT_LOAD(name) __attribute__((constructor)) static void name(void)

/* Goes before the definition of a variable that only the loader reads. */
#define JP_KEPT_IN(place, name) __attribute__((section(place), used))

/* A word at any address, of any type. */
typedef uintptr_t jp_unaligned_word __attribute__((aligned(1), may_alias));

/* The number of the highest set bit. There must be one. */
static inline unsigned jp_highest_bit(uint64_t bits) {
    return (unsigned)(63 ^ __builtin_clzll(bits));
}

#endif
