/* A blocked thread is suspended like any other thread, which does not end its wait. */
#include "recorder/blocked_threads.h"

#include "clocks/clock.h"
#include "os/os.h"
#include "registry/registry.h"
#include "sampling/thread_suspending.h"

typedef struct {
    jp_inspection *inspection;
    jp_thread thread;
} walk_args;

/* The stub of a system call has no frame, and may have no entry in the tables. */
static bool leave_stub(jp_registers *registers, jp_memory *memory) {
    uintptr_t *value = registers->value;
#ifdef JP_ON_X86_64
    value[JP_SP] += JP_RETURN_ADDRESS_DEPTH;
    return jp_memory_read(memory, value[JP_SP] - JP_RETURN_ADDRESS_DEPTH, &value[JP_IP]);
#else
    (void)memory;
    return jp_registers_get(registers, JP_LR, &value[JP_IP]);
#endif
}

static bool step_out(jp_registers *registers, bool is_leaf, jp_memory *memory,
                     jp_rule_scratch *scratch) {
    uintptr_t address = registers->value[JP_IP] - !is_leaf;
    const jp_region *region = jp_registry_find(address);
    jp_registers callee = *registers;
    jp_fde fde;
    if (!region || !jp_region_is_present(region, memory))
        return false;
    if (!jp_region_find_fde(region, address, &fde))
        return is_leaf && leave_stub(registers, memory);
    const jp_cfi_row *row = jp_region_find_row(region, &fde, address, is_leaf, scratch);
    return row && jp_cfi_step(&fde, row, &callee, memory, registers);
}

/* The system does not say what a thread waits for. But whoever waits for a lock needs its address
 * afterwards, and keeps that in a register that calls preserve. */
static bool awaits_interpreter(const jp_interpreter *interpreter, const jp_suspended_state *state,
                               jp_rule_scratch *scratch) {
    enum { FRAMES_OF_A_WAIT = 6 };
    jp_stack stack = state->stack;
    jp_memory memory = {.own = &stack, .probe = jp_os_is_readable};
    jp_registers registers = state->registers;
    for (int depth = 0; depth < FRAMES_OF_A_WAIT && step_out(&registers, !depth, &memory, scratch);
         depth++) {
        uintptr_t value;
        for (unsigned number = 0; number < JP_REGISTER_COUNT; number++)
            if (JP_CALLEE_SAVED >> number & 1 && jp_registers_get(&registers, number, &value) &&
                interpreter->is_its_lock(value))
                return true;
    }
    return false;
}

static void walk(const jp_suspended_state *state, void *context) {
    jp_inspection *inspection = ((walk_args *)context)->inspection;
    jp_thread *thread = &((walk_args *)context)->thread;
    if (state->activity == JP_RUNS)
        return;
    const jp_interpreter *interpreter = jp_interpreter_get();
    unsigned ticket = jp_registry_enter();
    if (interpreter)
        interpreter->before_blocked();
    bool awaits_lock =
        interpreter && awaits_interpreter(interpreter, state, &inspection->slot.unwinder.scratch);
    jp_sample head = {.thread = thread->id,
                      .state = awaits_lock ? inspection->awaits_lock : inspection->idle};
    jp_segment segment = {.registers = &state->registers,
                          .stack = &thread->stack,
                          .guest = jp_guest_mark_of(thread->guest),
                          .task = &(jp_pool_task){0}};
    jp_sample_record(&inspection->slot, &segment, &head, JP_FOR_BLOCKED);
    jp_registry_leave(ticket);
}

void jp_blocked_record(jp_inspection *inspection) {
    const jp_target *target = jp_clock_target(inspection->thread);
    walk_args args = {.inspection = inspection};
    if (target && jp_target_cpu_ns(target) == inspection->cpu_ns)
        jp_suspended_inspect(target, &args.thread, walk, &args);
}
