#include "sampling/register_sample.h"

#include <string.h>

#include "base/bytes.h"
#include "base/format.h"
#include "os/os.h"

enum {
    PLACE_BITS = 8, /* about one loop's code */
    COLD_SAMPLES = 3,
    KEPT_PER_DOUBLING = 8,
    MOST_FRAME_WORDS = 128,
    WORD = sizeof(uintptr_t),
};

static bool is_kept(uint32_t count) {
    uint32_t step = 1;
    while (count / step >= 2 * KEPT_PER_DOUBLING)
        step *= 2;
    return count > COLD_SAMPLES && count % step == 0;
}

static uint16_t reduced(uintptr_t value) {
    bool is_negative = (intptr_t)value < 0;
    uintptr_t magnitude = is_negative ? -value : value;
    if (magnitude >> JP_VALUE_SMALL_BITS)
        return value >> 48 ? JP_VALUE_OTHER : JP_VALUE_ADDRESS | (value % JP_PAGE / WORD);
    unsigned shift = 0;
    while (magnitude >> shift >> JP_VALUE_KEPT_BITS)
        shift++;
    unsigned sign = is_negative ? JP_VALUE_NEGATIVE : 0;
    return (uint16_t)(sign | shift << JP_VALUE_KEPT_BITS | magnitude >> shift);
}

/* One bit for each register whose lowest lane is a subnormal number, if it has this many bytes. */
static uint32_t subnormals(jp_vector_registers vectors, size_t size, unsigned fraction_bits) {
    uint32_t found = 0;
    for (unsigned number = 0; number < vectors.count; number++) {
        uint64_t lane = 0;
        memcpy(&lane, vectors.bytes + number * JP_VECTOR_SIZE, size);
        lane &= ~((uint64_t)1 << (8 * size - 1));
        if (lane && !(lane >> fraction_bits))
            found |= (uint32_t)1 << number;
    }
    return found;
}

void jp_register_sample_add(jp_register_counts *counts, jp_ring *ring, jp_thread *thread,
                            const jp_registers *registers, const jp_walk *walk) {
    const jp_step *leaf = walk->steps;
    const jp_annotations *annotations =
        walk->count && leaf->region ? leaf->region->annotations : NULL;
    if (!annotations || !annotations->signature)
        return;
    uint32_t offset = (uint32_t)(leaf->address - leaf->region->start);
    uint64_t place = jp_mix(leaf->region->id << 32 | offset >> PLACE_BITS);
    if (!is_kept(++counts->samples[place % JP_COUNT(counts->samples)]))
        return;

    size_t words = (JP_RED_ZONE + leaf[1].sp - leaf->sp) / WORD;
    words = words < MOST_FRAME_WORDS ? words : MOST_FRAME_WORDS;
    uint8_t *at = jp_ring_reserve(ring, JP_TAG_REGISTERS, 36 + 2 * (JP_REGISTER_COUNT + words));
    if (!at)
        return;
    at = jp_put_u32(jp_put_u32(jp_put_u64(at, leaf->region->id), offset), thread->id);
    at = jp_put_u32(at, subnormals(thread->vectors, sizeof(float), 23));
    at = jp_put_u32(at, subnormals(thread->vectors, sizeof(double), 52));
    at = jp_put_u32(jp_put_u32(at, JP_RED_ZONE), JP_REGISTER_COUNT);
    for (unsigned number = 0; number < JP_REGISTER_COUNT; number++) {
        uintptr_t value;
        bool is_known = jp_registers_get(registers, number, &value);
        at = jp_put_u16(at, is_known ? reduced(value) : JP_VALUE_OTHER);
    }
    at = jp_put_u32(at, (uint32_t)words);
    jp_memory memory = {.own = &thread->stack, .probe = jp_os_is_readable};
    jp_memory_enter_stack(&memory, leaf->sp);
    for (size_t word = 0; word < words; word++) {
        uintptr_t value;
        bool is_read = jp_memory_read_stack(&memory, leaf->sp - JP_RED_ZONE + word * WORD, &value);
        at = jp_put_u16(at, is_read ? reduced(value) : JP_VALUE_OTHER);
    }
    jp_ring_commit(ring);
}
