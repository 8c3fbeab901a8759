/* Feeds the reader of Windows' unwind tables with images whose tables and code are noise. It must
 * end, and read nothing outside the image. */
#include "base/bytes.h"
#include "binary/pe.h"
#include "registry/pe/image_region.h"
#include "require.h"

enum { HEADERS_AT = 64, TABLE_AT = 256, ENTRIES = 8, STEPS_AT = 384, CODE_AT = 512, SIZE = 640 };
enum { ROUNDS = 2000, ENTRY_BYTES = 12 };

static uint32_t below(uint32_t limit) {
    static uint64_t count;
    return (uint32_t)(jp_mix(++count) % limit);
}

static void put(uint8_t *at, uint32_t value) {
    memcpy(at, &value, sizeof value);
}

/* Mostly what was meant; sometimes near the image's end, or anything. */
static uint32_t seldom_wild(uint32_t value) {
    return below(16) ? value : below(2) ? SIZE - 8 + below(16) : below(UINT32_MAX);
}

static void put_entry(uint8_t *at, uint32_t index) {
    uint32_t start = CODE_AT + index * (SIZE - CODE_AT) / ENTRIES;
    put(at, seldom_wild(start));
    put(at + 4, seldom_wild(start + below(17)));
    put(at + 8, seldom_wild(below(8) ? STEPS_AT + 32 * below(4) : TABLE_AT + 1 + 12 * below(8)));
}

static void fill(uint8_t *image) {
    static const uint8_t OPCODES[] = {0x41, 0x48, 0x5b, 0x5d, 0xc3, 0xcc, 0xe9, 0xeb, 0xff, 0, 2};
    for (size_t i = 0; i < SIZE; i++)
        image[i] = i >= CODE_AT && below(4) ? OPCODES[below(sizeof OPCODES)] : (uint8_t)below(256);
    uint8_t *headers = image + HEADERS_AT;
    put(image + 0x3c, HEADERS_AT);
    put(headers + 80, SIZE);
    put(headers + 132, JP_PE_FUNCTIONS + 1);
    put(headers + 136 + 8 * JP_PE_FUNCTIONS, seldom_wild(TABLE_AT));
    put(headers + 140 + 8 * JP_PE_FUNCTIONS, seldom_wild(ENTRIES * ENTRY_BYTES));
    for (uint32_t i = 0; i < ENTRIES; i++)
        put_entry(image + TABLE_AT + i * ENTRY_BYTES, i);
    for (uint8_t *information = image + STEPS_AT; information < image + CODE_AT;
         information += 32) {
        uint32_t slots = below(7);
        information[0] = (uint8_t)seldom_wild(below(3) ? 1 : 0x21);
        information[2] = (uint8_t)seldom_wild(slots);
        put_entry(information + 4 + 2 * (slots + slots % 2), below(ENTRIES));
    }
}

int main(void) {
    static jp_rule_scratch scratch;
    size_t rows = 0, refusals = 0;
    uint8_t *image = malloc(SIZE);
    for (int round = 0; round < ROUNDS; round++) {
        fill(image);
        jp_region library = {.start = (uintptr_t)image + CODE_AT, .end = (uintptr_t)image + SIZE};
        jp_pe_attach(&library, image);
        const jp_table_format *format = library.library.format;
        for (uintptr_t address = library.start; address < library.end; address++) {
            jp_fde fde;
            if (!format->find_fde(&library, address, &fde))
                continue;
            const jp_cfi_row *row = format->find_row(&library, &fde, address, below(2), &scratch);
            REQUIRE(!row || row->cfa.number < JP_REGISTER_COUNT);
            *(row ? &rows : &refusals) += 1;
        }
    }
    free(image);
    REQUIRE(rows > ROUNDS && refusals > ROUNDS);
}
