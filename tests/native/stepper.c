/* Single-steps a thread with the trap flag, and checks the walk after every instruction against the
 * return addresses that it has seen calls push. It can also hand each step to a running recorder.
 */
#include "stepper.h"

#include <signal.h>
#include <unistd.h>

#include "arch/x86_64/context_linux.h"
#include "os/os.h"
#include "recorder/worker.h"
#include "registry/registry.h"
#include "sampling/sampler.h"

enum { TRAP_FLAG = 0x100, DEEPEST = 1024, LONGEST_INSTRUCTION = 15 };

stepper_counts stepper_result;

static uintptr_t calls[DEEPEST]; /* return addresses */
static size_t depth;
static uintptr_t last_ip, last_sp;
static volatile bool is_stepping, is_recording;
static jp_thread thread;

JP_READS_ANYTHING static void follow_calls(uintptr_t ip, uintptr_t sp) {
    if (depth > 0 && ip == calls[depth - 1] && sp == last_sp + sizeof ip)
        depth--;
    uintptr_t top = *(const uintptr_t *)sp;
    if (sp == last_sp - sizeof top && top - last_ip - 1 < LONGEST_INSTRUCTION && top != ip)
        calls[depth++] = top;
    last_ip = ip;
    last_sp = sp;
}

static bool agrees_with_calls(const jp_walk *walk) {
    for (size_t i = 1; i <= depth; i++)
        if (i >= walk->count || walk->steps[i].address + 1 != calls[depth - i])
            return false;
    return true;
}

static void check_walk(const jp_registers *registers) {
    static jp_unwinder unwinder;
    static jp_step steps[DEEPEST];
    jp_memory memory = {.own = &thread.stack, .probe = jp_os_is_readable};
    jp_walk walk = {.steps = steps, .capacity = DEEPEST};
    unsigned ticket = jp_registry_enter();
    jp_unwind(&unwinder, registers, &memory, &walk);
    jp_registry_leave(ticket);

    stepper_result.steps++;
    if (walk.end == JP_GAP_UNKNOWN_CODE && walk.count == 0)
        stepper_result.unregistered++;
    else if (walk.end != JP_GAP_NONE)
        stepper_result.incomplete++;
    else if (!agrees_with_calls(&walk))
        stepper_result.wrong++;
    else
        return;
    stepper_result.last_fault = registers->value[JP_IP];
}

static void on_trap(int signal, siginfo_t *info, void *data) {
    ucontext_t *context = data;
    (void)signal, (void)info;
    if (!is_stepping) {
        context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
        return;
    }
    context->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
    jp_registers registers;
    jp_context_read(context, &registers);
    follow_calls(registers.value[JP_IP], registers.value[JP_SP]);
    check_walk(&registers);
    if (is_recording) {
        thread.throttled_until = 0;
        jp_sampler_take(&thread, &registers, 1);
        if (stepper_result.steps % 256 == 0) { /* steps come faster than any clock's samples */
            jp_recorder_notice_thread();
            usleep(100);
        }
    }
}

void stepper_start(uint32_t record_as_thread) {
    extern void *__libc_stack_end;
    uintptr_t top = (uintptr_t)__libc_stack_end;
    thread = (jp_thread){.id = record_as_thread, .stack = {.low = top, .high = top}};
    is_recording = record_as_thread != 0;
    is_stepping = true;
    depth = last_ip = last_sp = 0;
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};
    sigaction(SIGTRAP, &action, NULL);
    __asm__ volatile("int3");
}

void stepper_stop(void) {
    is_stepping = false;
}
