/* Only one byte that can run is changed: a one-byte instruction becomes the opcode of a jump. So a
 * thread that is anywhere in the function, or a debugger's breakpoint at its start, stays right.
 * The jump's distance lies in the padding after the function. Where there is none, the function's
 * own next four bytes serve as they are, and the stub goes wherever they lead. */
#include "patch/empty_function.h"

#include <cpuid.h>
#include <string.h>

#include "os/memory.h"
#include "os/os.h"

enum { JUMP = 0xe9, JUMP_SIZE = 5, RETURN = 0xc3, PUSH_RBP = 0x55, LONGEST = 32, ALIGNMENT = 16 };

typedef struct __attribute__((packed)) {
    uint8_t code[16];
    void (*callback)(void *);
    void *data;
    void (*saver)(void);
} stub;

static const uint8_t STUB_CODE[16] = {0x50,                              /* push rax */
                                      0x48, 0x8d, 0x05, 8,    0,   0, 0, /* lea rax, [callback] */
                                      0xff, 0x60, 16,                    /* jmp [saver] */
                                      0xcc, 0xcc, 0xcc, 0xcc, 0xcc};

/* A compiler that sees an empty callee keeps values in any register, and may not align the stack.
 * The mask takes in the x87, SSE, AVX and AVX-512 state, which fits in 2,688 bytes. */
void jp_call_saving_registers(void);
__asm__(".pushsection .text\n"
        ".globl jp_call_saving_registers\n"
        ".hidden jp_call_saving_registers\n"
        ".type jp_call_saving_registers, @function\n"
        "jp_call_saving_registers:\n"
        ".cfi_startproc\n"
        ".cfi_def_cfa_offset 16\n"
        "  push %rbp\n"
        ".cfi_def_cfa_offset 24\n"
        ".cfi_offset %rbp, -24\n"
        "  mov %rsp, %rbp\n"
        ".cfi_def_cfa_register %rbp\n"
        ".irp name, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n"
        "  push %\\name\n"
        ".endr\n"
        "  mov %rax, %rsi\n"
        "  sub $2688, %rsp\n"
        "  and $-64, %rsp\n"
        ".irp header, 512, 520, 528, 536, 544, 552, 560, 568\n"
        "  movq $0, \\header(%rsp)\n"
        ".endr\n"
        "  mov $0xe7, %eax\n"
        "  xor %edx, %edx\n"
        "  xsave64 (%rsp)\n"
        "  mov 8(%rsi), %rdi\n"
        "  call *(%rsi)\n"
        "  mov $0xe7, %eax\n"
        "  xor %edx, %edx\n"
        "  xrstor64 (%rsp)\n"
        "  lea -64(%rbp), %rsp\n"
        ".irp name, r11, r10, r9, r8, rdi, rsi, rdx, rcx\n"
        "  pop %\\name\n"
        ".endr\n"
        "  pop %rbp\n"
        ".cfi_def_cfa %rsp, 16\n"
        ".cfi_restore %rbp\n"
        "  pop %rax\n"
        ".cfi_def_cfa_offset 8\n"
        "  ret\n"
        ".cfi_endproc\n"
        ".size jp_call_saving_registers, . - jp_call_saving_registers\n"
        ".popsection\n");

static bool skip(const uint8_t **at, const uint8_t *end, const char *bytes, size_t size) {
    bool is_there = (size_t)(end - *at) >= size && !memcmp(*at, bytes, size);
    *at += is_there ? size : 0;
    return is_there;
}
#define SKIP(at, end, literal) skip(at, end, literal, sizeof literal - 1)

/* Where it starts after any endbr64, or NULL unless it does nothing but return. */
static const uint8_t *body_if_empty(const uint8_t *at, const uint8_t *end) {
    SKIP(&at, end, "\xf3\x0f\x1e\xfa");
    const uint8_t *body = at;
    bool has_frame = SKIP(&at, end, "\x55\x48\x89\xe5");
    while (SKIP(&at, end, "\x90")) {
    }
    if (has_frame && !SKIP(&at, end, "\x5d"))
        return NULL;
    return at + 1 == end && *at == RETURN ? body : NULL;
}

/* Whether traps and no-ops fill the room from `at` up to the next aligned function. */
static bool has_padding(const uint8_t *at) {
    const uint8_t *end = at + (-(uintptr_t)at & (ALIGNMENT - 1));
    if (end - at < JUMP_SIZE - 1)
        return false;
    while (at < end) {
        while (SKIP(&at, end, "\x66") || SKIP(&at, end, "\x2e")) {
        }
        if (!(SKIP(&at, end, "\xcc") || SKIP(&at, end, "\x90") || SKIP(&at, end, "\x0f\x1f\0") ||
              SKIP(&at, end, "\x0f\x1f\x40\0") || SKIP(&at, end, "\x0f\x1f\x44\0\0") ||
              SKIP(&at, end, "\x0f\x1f\x80\0\0\0\0") || SKIP(&at, end, "\x0f\x1f\x84\0\0\0\0\0")))
            return false;
    }
    return true;
}

/* A library that is loaded again where it was leads to the stub that it had before. */
static bool place_exactly(const stub *stub, uintptr_t address) {
    uint8_t old[sizeof *stub];
    bool is_ours = jp_os_copy(address, sizeof old, old) &&
                   !memcmp(old, stub, offsetof(__typeof__(*stub), data));
    return is_ours ? jp_overwrite(address, stub, sizeof *stub)
                   : jp_place_code(address, stub, sizeof *stub);
}

/* Returns the distance from `from`, or 0. Below comes first, since the stack grows from above. */
static int32_t place_in_reach(const stub *stub, uintptr_t from) {
    enum { STEP = 8 << 20, STEPS = 255 };
    for (int32_t direction = -1; direction <= 1; direction += 2) {
        for (int32_t step = STEPS; step > 0; step--) {
            int32_t distance = direction * step * STEP - (int32_t)(from % JP_PAGE);
            if (jp_place_code(from + (uintptr_t)(intptr_t)distance, stub, sizeof *stub))
                return distance;
        }
    }
    return 0;
}

static bool can_save_registers(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSXSAVE);
}

const char *jp_empty_function_hook(uintptr_t address, size_t size, void (*callback)(void *),
                                   void *data) {
    /* The copy takes in the padding, and is aligned as the code is. */
    _Alignas(ALIGNMENT) uint8_t copy[ALIGNMENT + LONGEST];
    uint8_t *start = copy + address % ALIGNMENT;
    if (!size || size > LONGEST ||
        !jp_os_copy(address, size + -(address + size) % ALIGNMENT, start))
        return "it is not empty";
    const uint8_t *body = body_if_empty(start, start + size);
    if (!body)
        return *start == 0xcc ? "a debugger has a breakpoint in it" : "it is not empty";
    if (!can_save_registers())
        return "this CPU cannot save its registers";

    stub stub = {.callback = callback, .data = data, .saver = jp_call_saving_registers};
    memcpy(stub.code, STUB_CODE, sizeof stub.code);
    const char *no_room = "there is no room for a jump", *denied = "its code cannot be written to";
    int32_t distance;
    bool is_padded = has_padding(start + size);
    uintptr_t site = address + (is_padded ? size - 1 : (size_t)(body - start));
    if (is_padded) {
        if (!(distance = place_in_reach(&stub, site + JUMP_SIZE)))
            return no_room;
        if (!jp_overwrite(site + 1, &distance, sizeof distance))
            return denied;
    } else {
        if (*body != PUSH_RBP)
            return no_room;
        memcpy(&distance, body + 1, sizeof distance);
        if (!place_exactly(&stub, site + JUMP_SIZE + (uintptr_t)(intptr_t)distance))
            return no_room;
    }
    return jp_overwrite(site, &(uint8_t){JUMP}, 1) ? NULL : denied;
}
