/* Stepping with the trap flag. A trap kills a thread that blocks SIGTRAP or has no handler for it,
 * so the system calls that could bring that about are carried out here, on the thread's behalf. */
#include "verify/single_step.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/x86_64/context_linux.h"
#include "os/os.h"
#include "os/signals_linux.h"

enum { TRAP_FLAG = 0x100, SYSCALL_LENGTH = 2, SYS_CLONE3 = 435 };

static const jp_signal_set TRAP_BIT = 1 << (SIGTRAP - 1);

static jp_signal_action programs_action;
static size_t stepped_threads; /* under JP_LOCK_CONTROL */

static JP_THREAD_LOCAL volatile struct {
    jp_step_observer observe; /* NULL unless the thread is being stepped */
    void *data;
    bool is_stopping, was_lost;
    bool blocks_trap, has_trap_pending; /* as far as the program can tell */
} self;

static long set_trap_action(const jp_signal_action *action, jp_signal_action *old) {
    return syscall(SYS_rt_sigaction, SIGTRAP, action, old, sizeof(jp_signal_set));
}

/* The program's own SIGTRAP */

static jp_signal_set programs_mask(const ucontext_t *context) {
    jp_signal_set mask;
    memcpy(&mask, &context->uc_sigmask, sizeof mask);
    return mask | (self.observe && self.blocks_trap ? TRAP_BIT : 0);
}

static void release_pending_trap(void) {
    if (self.has_trap_pending)
        raise(SIGTRAP);
    self.has_trap_pending = false;
}

static void forward(siginfo_t *info, ucontext_t *context) {
    jp_signal_action action = programs_action;
    if (self.observe && self.blocks_trap) {
        self.has_trap_pending = true;
    } else if (action.handler.plain == SIG_DFL) {
        set_trap_action(&action, NULL);
        raise(SIGTRAP);
    } else if (action.handler.plain != SIG_IGN) {
        jp_signal_set during = programs_mask(context) | action.mask | TRAP_BIT;
        jp_signal_set ours = jp_signal_mask(SIG_SETMASK, during);
        if (action.flags & SA_SIGINFO)
            action.handler.with_context(SIGTRAP, info, context);
        else
            action.handler.plain(SIGTRAP);
        jp_signal_mask(SIG_SETMASK, ours);
    }
}

/* These two return false for a call that is harmless, or that the kernel will refuse. They let the
 * kernel write to `old` first, which tests that pointer. */

static bool emulate_sigprocmask(ucontext_t *context, int how, const jp_signal_set *set,
                                jp_signal_set *old, greg_t *result) {
    if (set && (!jp_os_is_range_readable((uintptr_t)set, sizeof *set) || how < SIG_BLOCK ||
                how > SIG_SETMASK))
        return false;
    jp_signal_set before = programs_mask(context), after = before;
    if (set)
        after = how == SIG_BLOCK ? before | *set : how == SIG_UNBLOCK ? before & ~*set : *set;
    self.blocks_trap = after & TRAP_BIT;
    if (!self.blocks_trap)
        release_pending_trap();
    after &= ~TRAP_BIT;
    memcpy(&context->uc_sigmask, &after, sizeof after);
    *result = syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, old, sizeof *old) ? -errno : 0;
    if (old && *result == 0)
        *old = before;
    return true;
}

static bool emulate_sigaction(int signal, const jp_signal_action *action, jp_signal_action *old,
                              greg_t *result) {
    if (signal != SIGTRAP ||
        (action && !jp_os_is_range_readable((uintptr_t)action, sizeof *action)))
        return false;
    jp_signal_action before = programs_action;
    if (action)
        programs_action = *action;
    *result = set_trap_action(NULL, old) ? -errno : 0;
    if (old && *result == 0)
        *old = before;
    return true;
}

static bool emulate_system_call(ucontext_t *context) {
    greg_t *registers = context->uc_mcontext.gregs, *rax = &registers[REG_RAX];
    int first = (int)registers[REG_RDI];
    void *given = (void *)registers[REG_RSI], *old = (void *)registers[REG_RDX];
    if (registers[REG_R10] != sizeof(jp_signal_set))
        return false;
    return (*rax == SYS_rt_sigprocmask && emulate_sigprocmask(context, first, given, old, rax)) ||
           (*rax == SYS_rt_sigaction && emulate_sigaction(first, given, old, rax));
}

/* New threads and processes
 *
 * They would inherit the trap flag. So the system call is made in a stub, with the flag off. The
 * child jumps back, and the parent traps to be stepped again. A child may start late, so a stub
 * belongs to its call site for good. Only rcx is used, which any system call destroys. */

enum { STUB_COUNT = 16, STUB_SIZE = 32 };
__attribute__((used)) _Atomic uintptr_t jp_clone_stub_exits[STUB_COUNT]; /* they order nothing */
extern __attribute__((visibility("hidden"))) const char jp_clone_stubs[];

__asm__(".pushsection .text\n"
        ".balign 32\n"
        ".globl jp_clone_stubs\n"
        ".hidden jp_clone_stubs\n"
        "jp_clone_stubs:\n"
        ".irp index, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
        "    syscall\n"
        "    mov %rax, %rcx\n"
        "    jrcxz 1f\n"
        "    int3\n"
        "1:  mov jp_clone_stub_exits + 8 * \\index(%rip), %rcx\n"
        "    jmp *%rcx\n"
        "    .balign 32\n"
        ".endr\n"
        ".popsection");

static bool starts_a_task(greg_t number) {
    return number == SYS_clone || number == SYS_CLONE3 || number == SYS_fork || number == SYS_vfork;
}

static bool enter_stub(greg_t *registers) {
    uintptr_t next = (uintptr_t)registers[REG_RIP] + SYSCALL_LENGTH;
    for (size_t i = 0; i < STUB_COUNT; i++) {
        uintptr_t owner = 0;
        if (atomic_compare_exchange_strong(&jp_clone_stub_exits[i], &owner, next) ||
            owner == next) {
            registers[REG_RIP] = (greg_t)&jp_clone_stubs[i * STUB_SIZE];
            registers[REG_EFL] &= ~TRAP_FLAG;
            return true;
        }
    }
    return false;
}

static bool leave_stub(greg_t *registers) {
    uintptr_t index = ((uintptr_t)registers[REG_RIP] - (uintptr_t)jp_clone_stubs) / STUB_SIZE;
    if (index >= STUB_COUNT)
        return false;
    registers[REG_RIP] = (greg_t)atomic_load(&jp_clone_stub_exits[index]);
    return true;
}

/* Steps */

JP_READS_ANYTHING static bool is_system_call(const uint8_t *code) {
    return jp_os_is_readable((uintptr_t)code) && code[0] == 0x0f &&
           jp_os_is_readable((uintptr_t)code + 1) && code[1] == 0x05;
}

static bool call_observer(const ucontext_t *context, size_t bytes_ahead) {
    jp_registers registers;
    jp_context_read(context, &registers);
    registers.value[JP_IP] += bytes_ahead;
    return !self.is_stopping && self.observe(&registers, self.data);
}

/* False if this was the last one. */
static bool take_step(ucontext_t *context) {
    greg_t *registers = context->uc_mcontext.gregs;
    registers[REG_EFL] |= TRAP_FLAG;
    for (; call_observer(context, 0); registers[REG_RIP] += SYSCALL_LENGTH) {
        if (!is_system_call((const uint8_t *)registers[REG_RIP]))
            return true;
        if (starts_a_task(registers[REG_RAX])) {
            self.was_lost = !enter_stub(registers);
            return !self.was_lost;
        }
        if (!emulate_system_call(context)) /* no trap comes right after a real one */
            return call_observer(context, SYSCALL_LENGTH);
    }
    return false;
}

static void end_stepping(ucontext_t *context) {
    context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    if (self.blocks_trap)
        sigaddset(&context->uc_sigmask, SIGTRAP);
    self.observe = NULL;
    release_pending_trap();
}

static void on_trap(int signal, siginfo_t *info, void *data) {
    (void)signal;
    ucontext_t *context = data;
    greg_t *registers = context->uc_mcontext.gregs;
    int saved_errno = errno;
    bool is_ours = self.observe && (info->si_code == TRAP_TRACE ||
                                    (info->si_code == SI_KERNEL && leave_stub(registers)));
    if (!is_ours)
        forward(info, context);
    /* The program's own trap takes the place of a step's. */
    bool is_step = is_ours || (self.observe && registers[REG_EFL] & TRAP_FLAG);
    if (is_step && !take_step(context))
        end_stepping(context);
    errno = saved_errno;
}

static bool is_handler_ours(void) {
    jp_signal_action current;
    return set_trap_action(NULL, &current) == 0 && current.handler.with_context == on_trap;
}

static void claim_signal(void) {
    jp_os_lock(JP_LOCK_CONTROL);
    stepped_threads++;
    if (!is_handler_ours()) {
        struct sigaction action = {.sa_sigaction = on_trap,
                                   .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
        sigfillset(&action.sa_mask);
        set_trap_action(NULL, &programs_action);
        sigaction(SIGTRAP, &action, NULL);
    }
    jp_os_unlock(JP_LOCK_CONTROL);
}

static void release_signal(void) {
    jp_os_lock(JP_LOCK_CONTROL);
    if (--stepped_threads == 0 && is_handler_ours())
        set_trap_action(&programs_action, NULL);
    jp_os_unlock(JP_LOCK_CONTROL);
}

bool jp_stepping_start(jp_step_observer observe, void *data) {
    if (self.observe)
        return false;
    claim_signal();
    self.blocks_trap = jp_signal_mask(SIG_BLOCK, 0) & TRAP_BIT;
    self.is_stopping = self.was_lost = false;
    self.data = data;
    self.observe = observe;
    jp_signal_mask(SIG_UNBLOCK, TRAP_BIT);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
    return true;
}

bool jp_stepping_stop(void) {
    self.is_stopping = true;
    if (self.observe) { /* no trap has followed, so the flag was lost */
        self.was_lost = true;
        self.observe = NULL;
        if (self.blocks_trap)
            jp_signal_mask(SIG_BLOCK, TRAP_BIT);
        release_pending_trap();
    }
    release_signal();
    return !self.was_lost;
}
