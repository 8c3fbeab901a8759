/* Single-steps a throw. To land, GCC's unwinder overwrites the registers that its own frame has
 * saved, return address and all, so for a while the stack tells of calls that were never made. */
#include <signal.h>

#include "arch/x86_64/context_linux.h"
#include "clocks/clock.h"
#include "os/os.h"
#include "registry/registry.h"
#include "require.h"
#include "unwind/unwind.h"

/* From the Itanium C++ ABI. The core's unwind.h hides the compiler's. */
enum { SEARCH_PHASE = 1, HANDLER_FOUND = 6, INSTALL_CONTEXT = 7 };
void _Unwind_SetIP(void *context, uintptr_t address);

void catcher(void *exception);
extern const char landing[], thrower[], thrower_end[];

/* Both keep a frame pointer. The first sets the trap flag, and clears it once it has caught. */
__asm__(".pushsection .text\n"
        "catcher: .cfi_startproc; .cfi_personality 0x1b, catch_all\n"
        "    push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16\n"
        "    mov %rsp, %rbp; .cfi_def_cfa_register rbp\n"
        "    pushf; orl $0x100, (%rsp); popf\n"
        "    call thrower\n"
        "landing:\n"
        "    pushf; andl $~0x100, (%rsp); popf\n"
        "    pop %rbp; .cfi_def_cfa rsp, 8\n"
        "    ret; .cfi_endproc\n"
        "thrower: .cfi_startproc\n"
        "    push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16\n"
        "    mov %rsp, %rbp; .cfi_def_cfa_register rbp\n"
        "    call _Unwind_RaiseException@PLT\n"
        "    ud2; .cfi_endproc\n"
        "thrower_end:\n"
        ".popsection");

int catch_all(int version, int actions, uint64_t class, void *exception, void *context) {
    (void)version, (void)class, (void)exception;
    if (actions & SEARCH_PHASE)
        return HANDLER_FOUND;
    _Unwind_SetIP(context, (uintptr_t)landing);
    return INSTALL_CONTEXT;
}

static volatile struct {
    unsigned right, incomplete, wrong;
} walks;

static bool lies_in(const jp_step *step, const void *start, const void *end) {
    return (uintptr_t)start <= step->address && step->address < (uintptr_t)end;
}

static void walk_from_here(int signal, siginfo_t *info, void *context) {
    static jp_unwinder unwinder;
    static jp_step steps[64];
    (void)signal, (void)info;
    jp_registers registers;
    jp_context_read(context, &registers);
    jp_memory memory = {.own = &jp_thread_current()->stack, .probe = jp_os_is_readable};
    jp_walk walk = {.steps = steps, .capacity = JP_COUNT(steps)};
    jp_unwind(&unwinder, &registers, &memory, &walk);
    bool is_right = lies_in(steps, (void *)(uintptr_t)catcher, thrower);
    for (const jp_step *step = steps; step + 1 < steps + walk.count; step++)
        is_right |= lies_in(step, thrower, thrower_end) &&
                    lies_in(step + 1, (void *)(uintptr_t)catcher, thrower);
    if (walk.end != JP_GAP_NONE)
        walks.incomplete++;
    else if (is_right)
        walks.right++;
    else
        walks.wrong++;
}

int main(void) {
    static _Alignas(16) uint64_t exception[8];
    jp_libraries_refresh();
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = walk_from_here, .sa_flags = SA_SIGINFO},
              NULL);
    catcher(exception);
    REQUIRE(walks.wrong == 0);
    REQUIRE(walks.incomplete > 0 && walks.right > 10 * walks.incomplete);
}
