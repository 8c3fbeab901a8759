/* One instruction becomes a jump to a stub, which returns in the function's place. So a thread that
 * is anywhere in the function stays right. */
#include "patch/empty_function.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "arch/aarch64/decode.h"
#include "os/os.h"

#define NOP 0xd503201f
#define BTI_C 0xd503245f
#define RETURN 0xd65f03c0
#define JUMP 0x14000000

enum { LONGEST = 32, REACH = 128 << 20 };

/* Any call may change x16 and x17, as a linker's stub would. */
typedef struct stub {
    uint32_t code[4];
    void (*enter)(struct stub *);
    void (*saver)(void);
    void (*callback)(void *);
    void *data;
} stub;

static const uint32_t STUB_CODE[4] = {0x10000010,  /* adr x16, . */
                                      0xf9400e11,  /* ldr x17, [x16, saver] */
                                      0xd61f0220}; /* br x17 */

/* A compiler that sees an empty callee keeps values in any other register. */
void jp_call_saving_registers(void);
__asm__(".pushsection .text\n"
        ".macro jp_move_registers how\n"
        "  \\how x0, x1, [sp, #16]\n"
        "  \\how x2, x3, [sp, #32]\n"
        "  \\how x4, x5, [sp, #48]\n"
        "  \\how x6, x7, [sp, #64]\n"
        "  \\how x8, x9, [sp, #80]\n"
        "  \\how x10, x11, [sp, #96]\n"
        "  \\how x12, x13, [sp, #112]\n"
        "  \\how x14, x15, [sp, #128]\n"
        "  \\how x17, x18, [sp, #144]\n"
        ".endm\n"
        ".macro jp_move_vectors how\n"
        "  add x17, sp, #160\n"
        ".irp four, v0.2d-v3.2d, v4.2d-v7.2d, v8.2d-v11.2d, v12.2d-v15.2d, v16.2d-v19.2d, "
        "v20.2d-v23.2d, v24.2d-v27.2d, v28.2d-v31.2d\n"
        "  \\how {\\four}, [x17], #64\n"
        ".endr\n"
        ".endm\n"
        ".balign 4\n"
        ".globl jp_call_saving_registers\n"
        ".hidden jp_call_saving_registers\n"
        ".type jp_call_saving_registers, %function\n"
        "jp_call_saving_registers:\n"
        ".cfi_startproc\n"
        "  hint #34\n" /* bti c */
        "  sub sp, sp, #672\n"
        ".cfi_def_cfa_offset 672\n"
        "  stp x29, x30, [sp]\n"
        ".cfi_offset x29, -672\n"
        ".cfi_offset x30, -664\n"
        "  mov x29, sp\n"
        "  jp_move_vectors st1\n"
        "  mrs x17, nzcv\n"
        "  jp_move_registers stp\n"
        "  mov x0, x16\n"
        "  ldr x16, [x16, #16]\n"
        "  blr x16\n"
        "  jp_move_registers ldp\n"
        "  msr nzcv, x17\n"
        "  jp_move_vectors ld1\n"
        "  ldp x29, x30, [sp]\n"
        ".cfi_restore x29\n"
        ".cfi_restore x30\n"
        "  add sp, sp, #672\n"
        ".cfi_def_cfa_offset 0\n"
        "  ret\n"
        ".cfi_endproc\n"
        ".size jp_call_saving_registers, . - jp_call_saving_registers\n"
        ".popsection\n");

static JP_THREAD_LOCAL bool is_testing;

static void enter(stub *stub) {
    if (is_testing)
        is_testing = false;
    else
        stub->callback(stub->data);
}

/* An emulator may go on running its translation of the old code. */
static bool is_hooked(uintptr_t address) {
    is_testing = true;
    ((void (*)(void))address)();
    atomic_signal_fence(memory_order_seq_cst);
    bool has_arrived = !is_testing;
    is_testing = false;
    return has_arrived;
}

/* Where it starts after any bti, or NULL unless it does nothing but return. */
static const uint32_t *body_if_empty(const uint32_t *at, const uint32_t *end) {
    const uint32_t *body = at += *at == BTI_C;
    while (at < end && *at == NOP)
        at++;
    return at + 1 == end && *at == RETURN ? body : NULL;
}

/* Returns its address, or 0. Below comes first, since the stack grows from above. */
static uintptr_t place_in_reach(const stub *stub, uintptr_t from) {
    enum { STEP = 256 << 10 };
    uintptr_t middle = from - from % (uintptr_t)getpagesize();
    for (intptr_t direction = -1; direction <= 1; direction += 2) {
        for (intptr_t distance = REACH - STEP; distance > 0; distance -= STEP) {
            uintptr_t address = middle + (uintptr_t)(direction * distance);
            if ((intptr_t)address > 0 && jp_place_code(address, stub, sizeof *stub))
                return address;
        }
    }
    return 0;
}

const char *jp_empty_function_hook(uintptr_t address, size_t size, void (*callback)(void *),
                                   void *data) {
    uint32_t code[LONGEST / JP_INSTRUCTION_SIZE];
    if (!size || size > LONGEST || (address | size) % JP_INSTRUCTION_SIZE ||
        !jp_os_copy(address, size, code))
        return "it is not empty";
    const uint32_t *body = body_if_empty(code, code + size / sizeof *code);
    if (!body)
        return *code == JP_BREAKPOINT ? "a debugger has a breakpoint in it" : "it is not empty";

    stub stub = {
        .enter = enter, .saver = jp_call_saving_registers, .callback = callback, .data = data};
    memcpy(stub.code, STUB_CODE, sizeof stub.code);
    uintptr_t site = address + (size_t)(body - code) * sizeof *code;
    uintptr_t placed = place_in_reach(&stub, site);
    if (!placed)
        return "there is no room for a jump";
    uint32_t jump = JUMP | ((placed - site) / sizeof jump & 0x3ffffff);
    if (!jp_overwrite(site, &jump, sizeof jump))
        return "its code cannot be written to";
    if (is_hooked(address))
        return NULL;
    jp_overwrite(site, body, sizeof *body);
    return "a change to its code has no effect";
}
