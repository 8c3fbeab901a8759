/* Lays a Mach-O image out at a fixed address, and answers one line for each question on stdin.
 * Numbers are hexadecimal. It is built for either machine, with the unwinder as it ships. */
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "base/bytes.h"
#include "os/fork.h"
#include "os/os.h"
#include "registry/macho/image_region.h"
#include "registry/registry.h"
#include "require.h"
#include "tables/macho/index.h"
#include "unwind/signal_frame.h"
#include "unwind/unwind.h"

enum { STACK_WORDS = 1 << 17 };

static jp_macho_image image;
static jp_region *region;
static uintptr_t *stack, decoy;
static jp_unwinder unwinder;

/* What the unwinder needs of a system. There is one thread, and nothing but the image. */

#pragma GCC diagnostic ignored "-Wunused-parameter"

void jp_os_lock(enum jp_lock lock) {
}

void jp_os_unlock(enum jp_lock lock) {
}

void jp_fork_add(jp_fork_reset *reset) {
}

void jp_os_yield(void) {
}

uint64_t jp_os_wall_ns(void) {
    return 0;
}

const void *jp_page_copies_view(jp_page_copies *copies, uintptr_t address, size_t size) {
    abort();
}

bool(jp_signal_frame_is_at)(uintptr_t ip, jp_memory *memory) {
    return false;
}

bool(jp_signal_frame_read)(uintptr_t sp, jp_memory *memory, jp_registers *interrupted) {
    abort();
}

bool jp_libraries_find_unlisted(uintptr_t address, jp_memory *memory, jp_unlisted_library *found) {
    return false;
}

static bool is_never_readable(uintptr_t address) {
    return false;
}

/* Questions and answers */

static uintptr_t number(void) {
    uintptr_t value;
    REQUIRE(scanf("%" SCNxPTR, &value) == 1);
    return value;
}

static void say(uintptr_t value) {
    printf("%" PRIxPTR " ", value);
}

/* Nothing is mapped around it, so a read out of bounds is a crash. */
static void *map_at(uintptr_t address, size_t size) {
    void *memory =
        mmap((void *)address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory == (void *)address);
    return memory;
}

static void register_image(void) {
    if (region)
        jp_registry_remove(region);
    region = jp_macho_new_region(&image, "library", JP_PERMANENT);
    REQUIRE(region && jp_registry_replace(NULL, region) == 0);
}

static void load(const char *path, uintptr_t address) {
    FILE *file = fopen(path, "rb");
    REQUIRE(file && fseek(file, 0, SEEK_END) == 0);
    size_t size = (size_t)ftell(file);
    rewind(file);
    void *header = map_at(address, size);
    REQUIRE(fread(header, 1, size, file) == size && jp_macho_read(header, &image));
    fclose(file);
    register_image();
}

/* ADDRESS -> its function's start, end and encoding, and where the body keeps each register. */
static void describe(void) {
    jp_macho_function function;
    uintptr_t address = number();
    if (!jp_macho_find_function((jp_macho_index *)(region + 1), address, &function))
        return;
    say(function.start), say(function.end), say(function.encoding);
    const jp_cfi_row *row = jp_macho_row_in_body(&function, address, &unwinder.scratch.cfi);
    for (unsigned each = 0; row && each < JP_REGISTER_COUNT; each++)
        if (row->columns[each].location == JP_CFI_AT_OFFSET)
            say(each), say(-row->columns[each].number);
}

/* ADDRESS ROOT DECOY. Whatever a walk is not given is the decoy, a return address into the root. */
static void make_stack(void) {
    stack = map_at(number(), STACK_WORDS * sizeof *stack);
    jp_macho_special.roots[0] = number();
    decoy = number();
    for (size_t i = 0; i < STACK_WORDS; i++)
        stack[i] = decoy;
}

static jp_walk walk_from(uintptr_t ip, uintptr_t sp, uintptr_t fp, uintptr_t link) {
    static jp_step steps[8];
    jp_registers registers = {0};
    for (unsigned each = 0; each < JP_REGISTER_COUNT; each++)
        jp_registers_set(&registers, each, decoy);
    registers.value[JP_IP] = ip, registers.value[JP_SP] = sp, registers.value[JP_FP] = fp;
    jp_registers_set_link(&registers, link);
    jp_stack own = {(uintptr_t)stack, (uintptr_t)(stack + STACK_WORDS), 0};
    jp_memory memory = {.own = &own, .probe = is_never_readable};
    jp_walk walk = {.steps = steps, .capacity = JP_COUNT(steps)};
    jp_unwind(&unwinder, &registers, &memory, &walk);
    return walk;
}

/* IP SP FP LINK COUNT (ADDRESS WORD)... -> the gap, and each step's address and stack pointer. */
static void walk(void) {
    uintptr_t ip = number(), sp = number(), fp = number(), link = number(), *places[8];
    size_t count = number();
    REQUIRE(count <= JP_COUNT(places));
    for (size_t i = 0; i < count; i++) {
        places[i] = (uintptr_t *)number();
        *places[i] = number();
    }
    jp_walk walk = walk_from(ip, sp, fp, link);
    say(walk.end);
    for (size_t i = 0; i < walk.count; i++)
        say(walk.steps[i].address), say(walk.steps[i].sp);
    for (size_t i = 0; i < count; i++)
        *places[i] = decoy;
}

static uint64_t random_below(uint64_t limit) {
    static uint64_t count;
    return jp_mix(++count) % limit;
}

/* Half of the damage goes to the first bytes, which say where the rest is. */
static uint8_t *byte_of(jp_cursor part) {
    size_t size = (size_t)(part.end - part.at);
    return (uint8_t *)part.at + random_below(size > 128 && random_below(2) ? 128 : size);
}

/* ROUNDS -> how many walks through a damaged image reached a caller, and how many did not. */
static void damage(void) {
    enum { BYTES = 6, WALKS = 20 };
    size_t outcomes[2] = {0};
    for (size_t rounds = number(); rounds; rounds--) {
        const jp_macho_code *text = &image.code[0];
        jp_cursor parts[] = {image.unwind_info,
                             image.eh_frame,
                             image.function_starts,
                             {(const uint8_t *)text->start, (const uint8_t *)text->end, false}};
        jp_cursor part = parts[rounds % JP_COUNT(parts)];
        uint8_t *places[BYTES], before[BYTES];
        if (part.at == part.end)
            continue;
        for (int i = 0; i < BYTES; i++) {
            before[i] = *(places[i] = byte_of(part));
            *places[i] = (uint8_t)(random_below(4) ? random_below(256) : 0xff);
        }
        register_image();
        for (int i = 0; i < WALKS; i++) {
            uintptr_t ip = part.at == parts[3].at && i < BYTES
                               ? (uintptr_t)places[i] & -(uintptr_t)JP_CFI_CODE_ALIGNMENT
                               : image.start + random_below(image.end - image.start);
            uintptr_t sp = (uintptr_t)(stack + STACK_WORDS / 2);
            ip &= i % 2 ? -(uintptr_t)JP_CFI_CODE_ALIGNMENT : UINTPTR_MAX;
            outcomes[walk_from(ip, sp, sp + 256, decoy).count < 2]++;
        }
        for (int i = BYTES; i-- > 0;)
            *places[i] = before[i];
    }
    say(outcomes[0]), say(outcomes[1]);
}

int main(int count, char **arguments) {
    REQUIRE(count == 3);
    load(arguments[1], strtoull(arguments[2], NULL, 16));
    for (char word[256]; scanf("%255s", word) == 1; puts("")) {
        if (!strcmp(word, "describe"))
            describe();
        else if (!strcmp(word, "stack"))
            make_stack();
        else if (!strcmp(word, "walk"))
            walk();
        else if (!strcmp(word, "signals"))
            jp_macho_special.signal_caller = number();
        else if (!strcmp(word, "damage"))
            damage();
        else
            say(jp_macho_find_symbol(&image, word));
    }
}
