/* A sleeper is suspended like any other thread, which does not end its wait. */
#include "recorder/blocked_threads.h"

#include "os/os.h"
#include "registry/registry.h"
#include "sampling/sample_slot.h"
#include "sampling/thread_suspending.h"

static struct {
    jp_lane lane;
    const jp_encoder *last_encoder; /* which has the definitions that the interpreter remembers */
} *workplace;

static jitprof_state idle, awaits_lock;

typedef struct {
    jp_encoder *encoder;
    jp_thread thread;
    uint32_t node;
} look;

bool jp_sleepers_open(void) {
    idle = jitprof_state_named("idle");
    awaits_lock = jitprof_state_named("gil");
    workplace = jp_pages_map(sizeof *workplace);
    return workplace != NULL;
}

void jp_sleepers_close(void) {
    jp_pages_unmap(workplace, sizeof *workplace);
}

/* That of a system call has no frame, and may have no entry in the tables. */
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

static bool step_out(jp_registers *registers, bool is_leaf, jp_memory *memory) {
    uintptr_t address = registers->value[JP_IP] - !is_leaf;
    const jp_region *region = jp_registry_find(address);
    jp_registers callee = *registers;
    jp_rule_scratch *scratch = &workplace->lane.unwinder.scratch;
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
static bool awaits_interpreter(const jp_interpreter *interpreter,
                               const jp_suspended_state *standstill) {
    enum { FRAMES_OF_A_WAIT = 6 };
    jp_stack stack = standstill->stack;
    jp_memory memory = {.own = &stack, .probe = jp_os_is_readable};
    jp_registers registers = standstill->registers;
    for (int depth = 0; depth < FRAMES_OF_A_WAIT && step_out(&registers, !depth, &memory);
         depth++) {
        uintptr_t value;
        for (unsigned number = 0; number < JP_REGISTER_COUNT; number++)
            if (JP_CALLEE_SAVED >> number & 1 && jp_registers_get(&registers, number, &value) &&
                interpreter->is_its_lock(value))
                return true;
    }
    return false;
}

static void walk(const jp_suspended_state *standstill, void *context) {
    jp_thread *thread = &((look *)context)->thread;
    if (standstill->activity == JP_RUNS)
        return;
    const jp_interpreter *interpreter = jp_lane_interpreter();
    unsigned ticket = jp_registry_enter();
    if (interpreter)
        interpreter->before_sleeper();
    bool is_for_lock = interpreter && awaits_interpreter(interpreter, standstill);
    jp_sample head = {.thread = thread->id, .state = is_for_lock ? awaits_lock : idle};
    jp_part part = {.registers = &standstill->registers,
                    .stack = &thread->stack,
                    .guest = jp_guest_mark_of(thread->guest),
                    .duty = &(jp_duty){0}};
    jp_lane_record(&workplace->lane, &part, &head, JP_FOR_SLEEPER);
    jp_registry_leave(ticket);
}

static void keep(void *context, uint32_t tag, const void *message, size_t size) {
    look *look = context;
    if (tag == JP_TAG_SAMPLES)
        look->node = jp_encoder_node_of(look->encoder, message);
    else
        jp_encoder_read(look->encoder, tag, message, size);
}

uint32_t jp_sleepers_look(jp_encoder *encoder, uint32_t thread, uint64_t cpu_ns,
                          jp_bookmark *bookmark) {
    (void)bookmark;
    const jp_target *target = jp_clock_target(thread);
    if (!target || jp_target_cpu_ns(target) != cpu_ns)
        return 0;
    if (workplace->last_encoder != encoder && jp_lane_interpreter())
        jp_lane_interpreter()->forget_sleepers();
    workplace->last_encoder = encoder;
    look look = {.encoder = encoder};
    jp_subject_inspect(target, &look.thread, walk, &look);
    jp_ring_drain(&workplace->lane.ring, keep, &look);
    return look.node;
}
