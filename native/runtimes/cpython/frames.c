/* Reading an interrupted thread's Python frames, without the GIL.
 *
 * A signal can land while the interpreter has linked a frame that it has not filled in, and the
 * fields then hold what an earlier call left there: often a perfectly good frame, but the wrong
 * one. So every pointer is checked before it is read, and the newest links are checked against what
 * else the thread knows. Whatever fails makes the stack doubtful, never silently wrong. */
#include "runtimes/cpython/versions.h"

#include "registry/registry.h"
#include "runtimes/cpython/module.h"
#include "runtimes/cpython/resume_points.h"

typedef const _PyInterpreterFrame python_frame;

static jp_extent evaluation_loop;

typedef struct {
    const PyThreadState *state;
    const jp_walk *walk;
    jp_memory *memory;
    const jp_definitions *definitions;
    jp_guest_stack *stack;
    jp_extent chunk;     /* the data stack's newest chunk, which is known to be readable */
    uintptr_t ceiling;   /* frames in it lie below this; each is below the one it called */
    size_t frames_seen;  /* bounds a chain that loops */
    size_t anchored;     /* frames that have their anchor */
    size_t next_step;    /* the first native frame past the last anchor */
    size_t innermost;    /* the native frame of the innermost evaluation loop, or the count */
    bool innermost_runs; /* it has an anchor */
    bool is_loop_empty;  /* it has only just been called, and has no frames */
} reader;

static void doubt(reader *r) {
    if (r->stack->doubt == JP_GAP_NONE)
        r->stack->doubt = JP_GAP_PYTHON_FRAMES;
}

static bool is_in_prologue(const jp_walk *walk) {
    enum { PROLOGUE_BYTES = 512 };
    return walk->count > 0 && walk->steps[0].address - evaluation_loop.start < PROLOGUE_BYTES;
}

/* Where the bytes can be read, or NULL. That is in place unless the thread is a blocked one. */
static const void *view(reader *r, const void *pointer, size_t size) {
    uintptr_t address = (uintptr_t)pointer;
    if (address % sizeof pointer != 0)
        return NULL;
    if (jp_extent_holds(r->chunk, address) && size <= r->chunk.end - address)
        return jp_memory_view_live(r->memory, pointer, size);
    return jp_memory_view(r->memory, pointer, size);
}

static python_frame *view_frame(reader *r, python_frame *frame) {
    return view(r, frame, offsetof(_PyInterpreterFrame, localsplus));
}

/* An evaluation loop that has called another one must have frames of its own. */
static void pass_native_frame(reader *r) {
    if (r->next_step > r->innermost &&
        jp_extent_holds(evaluation_loop, r->walk->steps[r->next_step].address))
        doubt(r);
    r->next_step++;
}

/* Gives the frames read since the last anchor to the native frame that holds this one. */
static void place(reader *r, const void *anchor) {
    const jp_step *steps = r->walk->steps;
    uintptr_t address = (uintptr_t)anchor;
    for (; r->anchored < r->stack->count; r->anchored++)
        r->stack->frames[r->anchored].anchor = address;
    while (
        r->next_step < r->walk->count &&
        !jp_extent_holds((jp_extent){steps[r->next_step].sp, steps[r->next_step + 1].sp}, address))
        pass_native_frame(r);
    if (r->next_step < r->walk->count)
        r->innermost_runs |= r->next_step++ == r->innermost;
    else if (r->walk->end == JP_GAP_NONE)
        doubt(r);
}

/* A trace stores its instruction pointer only where Python could observe it, so its frame may seem
 * not to have begun. */
static bool is_run_by_trace(const reader *r, const PyCodeObject *code) {
    return r->frames_seen == 1 && r->innermost > 0 && r->innermost < r->walk->count &&
           jp_jit_is_trace(&r->walk->steps[r->innermost - 1]) &&
           code->_co_firsttraceable < code->ob_base.ob_size;
}

static bool add_frame(reader *r, uintptr_t address, python_frame *frame) {
    if (jp_extent_holds(r->chunk, address)) {
        if (address >= r->ceiling)
            return false;
        r->ceiling = address;
    }
    uint64_t id = jp_code_object_id(code_of(frame), function_of(frame), r->memory, r->definitions);
    const PyCodeObject *code =
        id ? jp_memory_view_live(r->memory, code_of(frame), JP_CODE_HEAD_SIZE) : NULL;
    if (!code)
        return false;
    intptr_t instruction = instruction_of(frame, r->memory);
    if (instruction < JP_NOT_BEGUN || instruction >= code->ob_base.ob_size)
        return false;
    /* As in a traceback, a frame counts from its first real instruction. Shims never get there. */
    if (frame->owner != FRAME_OWNED_BY_GENERATOR && instruction < code->_co_firsttraceable) {
        if (!is_run_by_trace(r, code))
            return true;
        instruction = code->_co_firsttraceable;
    }
    if (frame->frame_obj && instruction != JP_NOT_BEGUN)
        jp_zones_read(frame->frame_obj, r->stack);
    if (r->stack->count == r->stack->capacity)
        return false;
    /* A trace's own instructions may be lines past the one that it last stored. */
    if (r->innermost == 1 && is_run_by_trace(r, code))
        instruction = code->ob_base.ob_size; /* which has no line */
    r->stack->frames[r->stack->count++] =
        (jp_guest_frame){.code = id, .offset = instruction < 0 ? 0 : (uint32_t)instruction};
    return true;
}

/* Reads from `frame` up to `end`. On failure, frames without an anchor are dropped. */
static bool read_chain(reader *r, python_frame *frame, python_frame *end) {
    python_frame *oldest = NULL;
    for (; frame != end; frame = oldest->previous) {
        if (++r->frames_seen > r->stack->capacity) {
            r->stack->doubt = JP_GAP_TOO_DEEP;
            place(r, (const void *)UINTPTR_MAX);
            return false;
        }
        oldest = view_frame(r, frame);
        if (!oldest || (!is_entry_frame(oldest) && !add_frame(r, (uintptr_t)frame, oldest)))
            break;
        if (!JP_HAS_CFRAMES && is_entry_frame(oldest))
            place(r, frame);
    }
    if (frame == end && (PY_VERSION_HEX < 0x030C0000 || !oldest || is_entry_frame(oldest)))
        return true;
    r->stack->count = r->anchored;
    return false;
}

#if JP_HAS_CFRAMES

/* Whether nothing runs above `frame`: at most one frame lies there, and it has not begun. */
static bool is_last_to_run(reader *r, python_frame *frame) {
    for (; view_frame(r, frame) && frame->owner != FRAME_OWNED_BY_THREAD; frame = frame->previous)
        if (++r->frames_seen > r->stack->capacity)
            return false;
    uintptr_t top = (uintptr_t)r->state->datastack_top;
    for (int count = 0; count < 2; count++) {
        if (!view_frame(r, frame) ||
            !jp_code_object_id(code_of(frame), function_of(frame), r->memory, r->definitions) ||
            (count > 0 && instruction_of(frame, r->memory) != JP_NOT_BEGUN))
            return false;
        frame = (python_frame *)end_of_frame(frame, code_of(frame));
        if ((uintptr_t)frame == top)
            return true;
    }
    return false;
}

/* On 3.11 `is_entry` is wrong during a generator's throw(), so the chain is split by its
 * _PyCFrames. */
static void read_all(reader *r, const void *newest) {
    const _PyCFrame *root = &r->state->root_cframe, *cframe = newest;
    const _PyCFrame *inner = view(r, cframe, sizeof *cframe);
    for (const _PyCFrame *outer; cframe != root; cframe = inner->previous, inner = outer) {
        outer = inner ? view(r, inner->previous, sizeof *outer) : NULL;
        if (!outer || ++r->frames_seen > r->stack->capacity) {
            doubt(r);
            return;
        }
        uintptr_t ceiling = r->ceiling;
        bool is_whole = read_chain(r, inner->current_frame, outer->current_frame);
        /* A loop links its _PyCFrame before it fills it in. It is running nothing yet. */
        if (cframe == newest && r->stack->count == 0 && is_in_prologue(r->walk) &&
            !r->memory->copies && is_last_to_run(r, outer->current_frame))
            r->is_loop_empty = true;
        else if (!is_whole)
            doubt(r);
        if (!is_whole)
            r->ceiling = ceiling;
        place(r, cframe);
    }
}

#else

static void read_all(reader *r, const void *newest) {
    const PyThreadState *state = jp_memory_view_live(r->memory, r->state, sizeof *state);
    if (!state || !read_chain(r, newest, end_of_chain(state)))
        doubt(r);
}

#endif

/* The next generator that the thread's stack of exception states says is running. */
static python_frame *next_running_generator(reader *r, const _PyErr_StackItem **item) {
    enum { MOST_FOREIGN_ITEMS = 8 }; /* Cython's generators put theirs there too */
    for (int tries = 0; tries < MOST_FOREIGN_ITEMS && *item != &r->state->exc_state; tries++) {
        const PyGenObject *generator =
            (const void *)((uintptr_t)*item - offsetof(PyGenObject, gi_exc_state));
        if (!view(r, generator, offsetof(PyGenObject, gi_iframe)))
            break;
        const PyTypeObject *type = generator->ob_base.ob_type;
        *item = (*item)->previous_item;
        if (type == &PyGen_Type || type == &PyCoro_Type || type == &PyAsyncGen_Type)
            return (python_frame *)((uintptr_t)generator + offsetof(PyGenObject, gi_iframe));
    }
    return NULL;
}

/* Whether a frame that starts here has no neighbour below it to be compared with. */
static bool has_no_neighbour(const reader *r, uintptr_t start) {
    uintptr_t first = (uintptr_t)r->state->datastack_chunk->data;
    return start - first <= sizeof(void *) || !jp_extent_holds(r->chunk, start - 1);
}

/* No call is missing near the leaf if the newest frames lie end to end on the data stack, and the
 * chain passes through the newest running generators. It has been read once, so it is safe. */
static bool newest_links_hold(reader *r) {
    enum { LINKS_TO_CHECK = 2 };
    const _PyErr_StackItem *item = r->state->exc_info;
    python_frame *generator = next_running_generator(r, &item);
    uintptr_t above = (uintptr_t)r->state->datastack_top;
    int frames = 0, generators = 0;
    python_frame *frame = newest_frame(r->state);
    for (; frame && (generator || frames < LINKS_TO_CHECK); frame = frame->previous) {
        if (frame == generator) {
            generator = ++generators < LINKS_TO_CHECK ? next_running_generator(r, &item) : NULL;
        } else if (frame->owner == FRAME_OWNED_BY_THREAD && frames++ < LINKS_TO_CHECK) {
            if (!has_no_neighbour(r, above) && end_of_frame(frame, code_of(frame)) != above)
                return false;
            above = (uintptr_t)frame;
        }
    }
    return !generator && (frames >= LINKS_TO_CHECK || has_no_neighbour(r, above));
}

/* Links go in when a frame has not begun to run, or when an evaluation loop has just begun. */
static void check_newest_links(reader *r) {
    python_frame *newest = newest_frame(r->state);
    if (r->is_loop_empty || !newest || newest == end_of_chain(r->state))
        return;
    bool is_new_frame =
        newest->owner == FRAME_OWNED_BY_THREAD && instruction_of(newest, r->memory) == JP_NOT_BEGUN;
    bool is_new_loop = r->innermost_runs && is_in_prologue(r->walk);
    if (is_new_frame && r->innermost < r->walk->count && !r->innermost_runs)
        doubt(r);
    else if ((is_new_frame || is_new_loop) && !newest_links_hold(r))
        doubt(r);
}

static jp_interpreter_position position_of(const PyThreadState *state) {
    if (!state)
        return (jp_interpreter_position){0};
    const _PyStackChunk *chunk = state->datastack_chunk;
    uintptr_t start = (uintptr_t)chunk;
    return (jp_interpreter_position){state, start_of_chain(state), start,
                                     chunk ? start + chunk->size : 0};
}

static jp_interpreter_position position_here(void) {
    return position_of(jp_thread_state_find(0));
}

static jp_interpreter_position find_blocked(uint32_t thread, const jp_interpreter_position *last,
                                            jp_page_copies *copies) {
    const PyThreadState *state = jp_thread_state_of_blocked(thread, last->thread, copies);
    const PyThreadState *copy = jp_page_copies_view(copies, (uintptr_t)state, sizeof *state);
    return copy ? (jp_interpreter_position){.thread = state, .newest = start_of_chain(copy)}
                : (jp_interpreter_position){0};
}

/* `top` is the top of the data stack, or 0 if that is not known. */
static void read_at_position(reader *r, const jp_interpreter_position *position, uintptr_t top) {
    const jp_walk *walk = r->walk;
    while (r->innermost < walk->count &&
           !jp_extent_holds(evaluation_loop, walk->steps[r->innermost].address))
        r->innermost++;
    r->state = position->thread;
    if (!r->state) {
        if (r->innermost < walk->count)
            doubt(r);
        return;
    }
    r->chunk = (jp_extent){position->readable_start, position->readable_end};
    /* Outside the chunk, the thread is changing chunks. */
    r->ceiling = top > r->chunk.start && top <= r->chunk.end ? top : r->chunk.end;
    read_all(r, position->newest);
    while (r->next_step < walk->count)
        pass_native_frame(r);
}

static void read_from(const jp_interpreter_position *position, const jp_walk *walk,
                      jp_memory *memory, const jp_definitions *definitions, jp_guest_stack *stack) {
    reader r = {.walk = walk, .memory = memory, .definitions = definitions, .stack = stack};
    read_at_position(&r, position, 0);
}

static void read_frames(const jp_walk *walk, jp_memory *memory, const jp_definitions *definitions,
                        jp_guest_stack *stack) {
    reader r = {.walk = walk, .memory = memory, .definitions = definitions, .stack = stack};
    const PyThreadState *state = jp_thread_state_find(walk->count ? walk->steps[0].address : 0);
    if (definitions->purpose == JP_FOR_SNAPSHOT)
        jp_code_objects_forget_snapshot();
    if (state && jp_collector_is_running(state))
        stack->state = JITPROF_STATE_GC;
    jp_lock_state gil = jp_gil_state();
    if (gil.is_held && gil.last_holder == (uintptr_t)state)
        stack->lock_holder = gil.last_holder;
    jp_interpreter_position position = position_of(state);
    read_at_position(&r, &position, state ? (uintptr_t)state->datastack_top : 0);
    if (stack->doubt == JP_GAP_NONE && position.readable_start)
        check_newest_links(&r);
}

jp_extent jp_extent_of_function(uintptr_t address) {
    unsigned ticket = jp_registry_enter();
    const jp_region *region = jp_registry_find(address);
    jp_fde fde;
    bool found = region && jp_region_find_fde(region, address, &fde);
    jp_registry_leave(ticket);
    return found ? (jp_extent){fde.start, fde.end} : (jp_extent){0};
}

uint64_t jp_cpython_library_id(void) {
    unsigned ticket = jp_registry_enter();
    const jp_region *region = jp_registry_find((uintptr_t)_PyEval_EvalFrameDefault);
    uint64_t id = region ? region->id : 0;
    jp_registry_leave(ticket);
    return id;
}

void jp_cpython_install(void) {
    static const jp_interpreter cpython = {
        .read = read_frames,
        .read_from = read_from,
        .original_of = jp_perf_stub_original,
        .find_resume_point = jp_resume_points_find,
        .position = position_here,
        .hash_frames = jp_frames_hash,
        .forget_definitions = jp_code_objects_forget,
        .before_blocked = jp_code_objects_before_blocked,
        .find_blocked = find_blocked,
        .forget_blocked = jp_code_objects_forget_blocked,
        .is_its_lock = jp_gil_holds,
        .lock_state = jp_gil_state,
    };
    static atomic_flag is_installed = ATOMIC_FLAG_INIT; /* Python may import its modules twice */
    if (atomic_flag_test_and_set(&is_installed))
        return;
    jp_libraries_refresh();
    evaluation_loop = jp_extent_of_function((uintptr_t)_PyEval_EvalFrameDefault);
    jp_thread_state_locate();
    PyGILState_STATE gil = PyGILState_Ensure();
    jp_code_objects_watch();
    jp_collector_locate();
    jp_gil_locate();
    jp_resume_points_measure();
    PyGILState_Release(gil);
    jp_interpreter_set(&cpython);
}
