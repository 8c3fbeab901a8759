/* Recognising the code of CPython's JIT. Its executors come and go without notice, so none is
 * registered: the thread says which one it runs. Traces keep the Python frames up to date, those of
 * inlined calls too, and only ever jump to each other.
 *
 *     | evaluation loop |
 *     +-----------------+ <- loop_sp
 *     | return address  |
 *     | saved registers |    a shim, which is generated too in 3.14
 *     | return address  |
 *     |      ...        |    the trace's own few words
 */
#include "runtimes/cpython/versions.h"

#include "runtimes/cpython/resume_points.h"
#include "runtimes/gdb_jit/gdb_jit.h"

static const jp_region *all_traces;

bool jp_jit_is_trace(const jp_step *step) {
    return step->region == all_traces;
}

#if PY_VERSION_HEX >= 0x030E0000 && !defined(Py_GIL_DISABLED)

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <internal/pycore_optimizer.h>
#pragma GCC diagnostic pop

/* A tail-calling loop makes one call for all instructions, so that call shows nothing.
 */
#if defined(Py_TAIL_CALL_INTERP) && Py_TAIL_CALL_INTERP ||                                         \
    defined(_Py_TAIL_CALL_INTERP) && _Py_TAIL_CALL_INTERP
enum { HAS_TAIL_CALLS = true };
#else
enum { HAS_TAIL_CALLS = false };
#endif

enum {
    /* The least that a shim takes: the registers that it must save, and two return addresses. */
    SHIM_BYTES = PY_VERSION_HEX >= 0x030F0000 ? 72 : 56,
    /* More than a shim and a trace take, and less than with another loop in between. */
    MOST_BYTES = 512,
};

/* Where the loop returns to from a shim, once that has been seen. It orders nothing. */
static _Atomic uintptr_t after_shim;

void jp_jit_prepare(void) {
    static const jp_annotations label = {.name = "<CPython JIT>", .is_plumbing = true};
    jp_region *region = jp_region_new(0);
    if (!region)
        return;
    region->lifetime = JP_REGISTERED;
    region->annotations = &label;
    all_traces = region;
    if (PY_VERSION_HEX >= 0x030F0000) /* it announces its traces to debuggers */
        jp_gdb_leave_to_interpreter((const void *)_PyEval_EvalFrameDefault);
}

static bool holds(const void *pointer, uintptr_t address, jp_memory *memory) {
    const _PyExecutorObject *executor =
        jp_view_aligned(memory, pointer, offsetof(_PyExecutorObject, exits));
    return executor && address - (uintptr_t)executor->jit_code < executor->jit_size;
}

/* A loop that a trace has called keeps that trace's executor in its entry frame. */
static bool is_in_waiting_executor(const void *entry, uintptr_t address, jp_memory *memory) {
    uintptr_t reference;
    return entry &&
           jp_memory_read(memory, (uintptr_t)entry + offsetof(_PyInterpreterFrame, localsplus),
                          &reference) &&
           holds((const void *)(reference & ~(uintptr_t)3), address, memory);
}

static bool is_in_running_executor(const PyThreadState *state, uintptr_t address,
                                   jp_memory *memory) {
    if (!(state = jp_memory_view_live(memory, state, sizeof *state)))
        return false;
    if (holds(state->current_executor, address, memory))
        return true;
#if PY_VERSION_HEX >= 0x030F0000
    /* An exit that has no trace yet leads to shared code, which never becomes the current one. */
    const _PyExitData *exit = jp_view_aligned(memory, state->jit_exit, sizeof *exit);
    return exit && holds(exit->executor, address, memory);
#else
    return false;
#endif
}

const jp_region *jp_jit_recognise(const jp_position *at, uintptr_t loop_sp,
                                  const PyThreadState *state, const void *inner_entry,
                                  jp_memory *memory) {
    uintptr_t depth = loop_sp - at->sp, returns_to = 0; /* with a link register, never known */
    if (depth > MOST_BYTES ||
        (!JP_HAS_LINK_REGISTER &&
         !jp_memory_read(memory, loop_sp - JP_RETURN_ADDRESS_DEPTH, &returns_to)))
        return NULL;
    if (is_in_running_executor(state, at->address, memory)) {
        if (!HAS_TAIL_CALLS && !memory->copies)
            atomic_store_explicit(&after_shim, returns_to, memory_order_relaxed);
        return all_traces;
    }
    if (is_in_waiting_executor(inner_entry, at->address, memory))
        return all_traces;
    /* On the way in or out, or between two traces, the thread names no executor or the wrong one.
     * But what a trace has called lies deeper than this. */
    bool is_under_shim =
        returns_to && returns_to == atomic_load_explicit(&after_shim, memory_order_relaxed);
    return is_under_shim && depth < SHIM_BYTES + JP_STACK_ALIGNMENT ? all_traces : NULL;
}

#else

void jp_jit_prepare(void) {
}

const jp_region *jp_jit_recognise(const jp_position *at, uintptr_t loop_sp,
                                  const PyThreadState *state, const void *inner_entry,
                                  jp_memory *memory) {
    (void)at, (void)loop_sp, (void)state, (void)inner_entry, (void)memory;
    return NULL;
}

#endif
