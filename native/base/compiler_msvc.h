/* The names of compiler_gnu.h, for Microsoft's compiler. */
#ifndef JP_BASE_COMPILER_MSVC_H
#define JP_BASE_COMPILER_MSVC_H

#include <intrin.h>
#include <stdint.h>

#define JP_THREAD_LOCAL __declspec(thread)

#define JP_UNLIKELY(condition) (!!(condition))
#define JP_INLINE static __forceinline
#define JP_NOINLINE __declspec(noinline)
#define JP_COLD __declspec(noinline)
#define JP_MAYBE_UNUSED
#define JP_LIKE_PRINTF
#define JP_JUMPS_AT_END
#define JP_READS_ANYTHING

#define JP_CALLERS_SP ((uintptr_t)_AddressOfReturnAddress() + sizeof(void *))
#define JP_RETURN_ADDRESS ((uintptr_t)_ReturnAddress())

#define JP_KEPT_IN(place, name)                                                                    \
    __pragma(section(place, read)) __pragma(comment(linker, "/include:" #name))                    \
        __declspec(allocate(place))

/* The C runtime calls each pointer in this section. */
#define JP_AT_LOAD(name)                                                                           \
    static void name(void);                                                                        \
    JP_KEPT_IN(".CRT$XCU", jp_at_load_##name) void (*const jp_at_load_##name)(void) = name;        \
    static void name(void)

typedef uintptr_t jp_unaligned_word;

static inline unsigned jp_highest_bit(uint64_t bits) {
    unsigned long number;
    _BitScanReverse64(&number, bits);
    return number;
}

#endif
