/* A symbolic value, in terms of what the registers held when an analysis started. Handler-safe. */
#ifndef JP_ARCH_VALUE_H
#define JP_ARCH_VALUE_H

#include <stdbool.h>
#include <stdint.h>

enum jp_value_kind {
    JP_VALUE_UNKNOWN,
    JP_VALUE_RELATIVE,       /* what base held at the start, plus offset */
    JP_VALUE_LOADED,         /* the word that was at that address */
    JP_VALUE_CONSTANT,       /* offset */
    JP_VALUE_LARGE_CONSTANT, /* one that does not fit in offset; x86-64 only */
};

typedef struct {
    int32_t offset;
    uint16_t base;
    uint16_t kind; /* enum jp_value_kind */
} jp_value;

#define JP_NO_VALUE ((jp_value){.kind = JP_VALUE_UNKNOWN})

/* A word of the stack that a register was stored in. */
typedef struct {
    jp_value address, value;
} jp_slot;

static inline bool jp_value_equals(jp_value a, jp_value b) {
    return a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

static inline bool jp_value_is_relative_to(jp_value value, unsigned base) {
    return value.kind == JP_VALUE_RELATIVE && value.base == base;
}

/* Makes *value unknown unless it equals `other`. Returns whether that changed it. */
static inline bool jp_value_join(jp_value *value, jp_value other) {
    if (value->kind == JP_VALUE_UNKNOWN || jp_value_equals(*value, other))
        return false;
    *value = JP_NO_VALUE;
    return true;
}

#endif
