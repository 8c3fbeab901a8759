#include "arch/protection_keys.h"
#include "base/platform.h"

#include <cpuid.h>
#include <stdbool.h>
#include <stdint.h>

static bool has_keys;

/* Once, since a virtual machine takes microseconds to answer. */
JP_AT_LOAD(look_for_keys) {
    unsigned a, b, c, d;
    has_keys = __get_cpuid_count(7, 0, &a, &b, &c, &d) && c & bit_OSPKE;
}

/* Each key has two bits: the lower bars all access, and the upper bars writing. */
void jp_keys_allow_reading(void) {
    if (!has_keys)
        return;
    uint32_t rights;
    __asm__ volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
    uint32_t barred = rights & 0x55555555;
    __asm__ volatile("wrpkru" : : "a"((rights ^ barred) | barred << 1), "c"(0), "d"(0) : "memory");
}
