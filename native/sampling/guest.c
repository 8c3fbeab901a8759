/* Pushed frames lie on a stack of their own, each tied to the native frame that pushed it. A jump
 * ends those of the native frames that it leaves. Those of the frame where it lands are in doubt if
 * they were pushed after the setjmp or inside a try block: only the program knows which go on.
 *
 * Some jumps are not reported to us, so the tie is also checked, by a check word: by
 * later pushes and pops, which drop what lies deeper than they do, and by each sample, which skips
 * what has lost its frame.
 *
 *     | return address | <- the anchor, where C names the frame; it is its own check word
 *     |      ...       |
 *     +----------------+ <- the anchor for generated code; the check word is the push's return
 * address
 */
#include "sampling/guest.h"

#include <stdlib.h>

#include "os/os.h"
#include "sampling/sampler.h"

#undef jitprof_push
#undef jitprof_set_line
#undef jitprof_pop

enum { DEEPEST = 1 << 15, KNOWN_ENDED = 1 /* as a check word */ };

/* A frame's origin is this, or twice the push's return address as far as that fits, or 0. */
enum { FROM_SP = 1 };

typedef jitprof_private_frame pushed_frame;

/* A setjmp whose native frame may still be there. */
typedef struct {
    uintptr_t sp;
    uint32_t address; /* its low half */
    uint32_t depth;
} jump_target;

enum { MOST_TARGETS = 1 << 13 };

typedef struct {
    pushed_frame frames[DEEPEST];
    jump_target targets[MOST_TARGETS]; /* the outermost first */
} thread_stacks;

/* The sentinel below the oldest frame. Its anchor is above every other. */
static pushed_frame no_frame = {.anchor = UINTPTR_MAX};

/* Only the thread and its own handler use these, so the compiler's order is all that matters.
 * `top` equals `limit` when there is no room, or no stack yet. */
JP_THREAD_LOCAL jitprof_private_stack jitprof_private_frames = {&no_frame, &no_frame};
#define FRAMES jitprof_private_frames

/* The part of a thread's state that another thread may change, or that must be freed. It is on the
 * heap, since macOS may free a thread's locals before it reports the thread's end. */
typedef struct thread_record {
    uint64_t number;
    _Atomic jitprof_state state; /* orders nothing */
    thread_stacks *stacks;       /* or NULL */
    struct thread_record *next;
} thread_record;

struct jp_guest_thread {
    const jitprof_private_stack *frames;
    pushed_frame *bottom;
    uintptr_t stack_low, stack_high; /* the native stack that the thread began on */
    size_t overflow;                 /* frames that were pushed onto a full stack */
    size_t target_count;
    uintptr_t landed_at;   /* the stack pointer after the last jump that left frames in doubt */
    thread_record *record; /* or NULL */
    _Atomic jitprof_state state; /* for as long as it has no record */
};

static JP_THREAD_LOCAL jp_guest_thread self;

const jp_guest_thread *jp_guest_this_thread(void) {
    self.frames = &FRAMES;
    return &self;
}

static jitprof_state state_of(const jp_guest_thread *thread) {
    return atomic_load_explicit(thread->record ? &thread->record->state : &thread->state,
                                memory_order_relaxed);
}

jp_guest_mark jp_guest_mark_of(const jp_guest_thread *thread) {
    if (!thread)
        return (jp_guest_mark){0};
    return (jp_guest_mark){thread->frames->top, thread->overflow != 0, state_of(thread)};
}

jp_guest_mark jp_guest_mark_of_blocked(intptr_t shift, jp_page_copies *copies) {
    const jp_guest_thread *thread =
        jp_page_copies_view(copies, (uintptr_t)&self + shift, sizeof self);
    const jitprof_private_stack *frames =
        jp_page_copies_view(copies, (uintptr_t)&FRAMES + shift, sizeof FRAMES);
    if (!thread || !frames || !thread->bottom)
        return (jp_guest_mark){0};
    size_t depth = ((uintptr_t)frames->top - (uintptr_t)thread->bottom) / sizeof(pushed_frame);
    pushed_frame *copy = depth < DEEPEST && (uintptr_t)thread->bottom % JP_PAGE == 0
                             ? (pushed_frame *)jp_page_copies_view(
                                   copies, (uintptr_t)thread->bottom, (depth + 1) * sizeof *copy)
                             : NULL;
    if (!copy || copy->anchor != no_frame.anchor)
        return (jp_guest_mark){0};
    return (jp_guest_mark){copy + depth, thread->overflow != 0, JITPROF_STATE_AUTOMATIC};
}

jitprof_state jitprof_set_state(jitprof_state state) {
    jp_thread_publish();
    _Atomic jitprof_state *place = self.record ? &self.record->state : &self.state;
    jitprof_state before = atomic_load_explicit(place, memory_order_relaxed);
    atomic_store_explicit(place, state, memory_order_relaxed);
    return before;
}

/* Threads */

/* Of every thread, under JP_LOCK_FUNCTIONS. */
static struct {
    thread_record *first;
    uint64_t last_number;
} records;

static void end_thread(void *value) {
    thread_record *record = value;
    FRAMES.top = FRAMES.limit = &no_frame;
    self.bottom = NULL;
    self.record = NULL;
    self.target_count = 0;
    atomic_signal_fence(memory_order_seq_cst);
    jp_os_lock(JP_LOCK_FUNCTIONS);
    thread_record **link = &records.first;
    while (*link != record)
        link = &(*link)->next;
    *link = record->next;
    jp_os_unlock(JP_LOCK_FUNCTIONS);
    if (record->stacks)
        jp_pages_unmap(record->stacks, sizeof *record->stacks);
    free(record);
}

/* NULL when out of memory. */
static thread_record *own_record(void) {
    thread_record *record = self.record;
    if (record || !(record = calloc(1, sizeof *record)))
        return record;
    atomic_init(&record->state, state_of(&self));
    jp_os_lock(JP_LOCK_FUNCTIONS);
    record->number = ++records.last_number;
    record->next = records.first;
    records.first = record;
    jp_os_unlock(JP_LOCK_FUNCTIONS);
    jp_os_at_thread_exit(end_thread, record);
    return self.record = record;
}

uint64_t jp_guest_thread_number(void) {
    const thread_record *record = own_record();
    return record ? record->number : 0;
}

void jp_guest_replace_state(uint64_t thread_number, jitprof_state old_state,
                            jitprof_state new_state) {
    jp_os_lock(JP_LOCK_FUNCTIONS);
    for (thread_record *record = records.first; record; record = record->next)
        if (record->number == thread_number)
            atomic_compare_exchange_strong(&record->state, &old_state, new_state);
    jp_os_unlock(JP_LOCK_FUNCTIONS);
}

static void make_stack(void) {
    thread_record *record = own_record();
    if (!record || !(record->stacks = jp_pages_map(sizeof *record->stacks)))
        return;
    pushed_frame *bottom = record->stacks->frames;
    jp_jumps_watch();
    jp_thread_publish();
    *bottom = no_frame;
    atomic_signal_fence(memory_order_seq_cst);
    jp_os_stack_bounds(&self.stack_low, &self.stack_high);
    self.bottom = bottom;
    FRAMES.top = bottom;
    FRAMES.limit = bottom + DEEPEST - 1;
}

/* Pushing and popping */

static bool is_from_sp(const pushed_frame *frame) {
    return frame->origin == FROM_SP;
}

/* Such a frame's anchor is one too low, so that the header's inline code passes it on to ours. */
static bool is_in_doubt(const pushed_frame *frame) {
    return frame->anchor % 2 && frame->anchor != no_frame.anchor;
}

static uintptr_t anchor_of(const pushed_frame *frame) {
    return frame->anchor + is_in_doubt(frame);
}

/* Marks or clears `frame`, and those below it that have the same anchor. */
static void set_doubt(pushed_frame *frame, bool has_doubt) {
    uintptr_t anchor = anchor_of(frame);
    for (; anchor != no_frame.anchor && anchor_of(frame) == anchor; frame--)
        frame->anchor = anchor - has_doubt;
}

static bool is_on_own_stack(uintptr_t anchor) {
    return anchor >= self.stack_low && anchor < self.stack_high;
}

/* Whether the frame has ended, seen from the live native frame at `anchor`. */
JP_READS_ANYTHING static bool has_ended(const pushed_frame *frame, uintptr_t anchor) {
    if (frame->anchor == no_frame.anchor || frame->check_word == KNOWN_ENDED)
        return frame->anchor != no_frame.anchor;
    /* Addresses on two stacks say nothing of each other. The thread's own frames are the ones to
     * keep: a fiber's stacks are incomplete anyway. */
    if (is_on_own_stack(frame->anchor) != is_on_own_stack(anchor))
        return is_on_own_stack(anchor);
    return anchor_of(frame) < anchor || (anchor_of(frame) == anchor && !is_from_sp(frame) &&
                                         frame->check_word != *(const uintptr_t *)anchor);
}

static size_t drop_ended(uintptr_t anchor) {
    pushed_frame *top = FRAMES.top;
    while (has_ended(top, anchor))
        top--;
    size_t dropped = (size_t)(FRAMES.top - top);
    if (dropped)
        self.overflow = 0;
    FRAMES.top = top;
    return dropped;
}

/* A jump has ended deeper frames. If this native frame now pushes what it pushed first, the jump
 * ended it too, and this is the same call made again. */
static void drop_if_called_again(uintptr_t anchor, uint64_t function_id) {
    pushed_frame *older = FRAMES.top;
    while (anchor_of(older) == anchor)
        older--;
    if (older != FRAMES.top && older[1].function_id == function_id)
        FRAMES.top = older;
}

JP_NOINLINE static void push_slowly(uintptr_t anchor, uint64_t function_id, uintptr_t check_word,
                                    uint32_t origin) {
    if (!self.bottom)
        make_stack();
    if (drop_ended(anchor))
        drop_if_called_again(anchor, function_id);
    if (FRAMES.top == FRAMES.limit) {
        self.overflow++;
        return;
    }
    FRAMES.top[1] = (pushed_frame){anchor, check_word, function_id, 0, origin};
    atomic_signal_fence(memory_order_release); /* a sample sees the frame whole or not at all */
    FRAMES.top++;
}

static inline void push(uintptr_t anchor, uint64_t function_id, uintptr_t check_word,
                        uint32_t origin) {
    if (!jitprof_private_try_push(anchor, check_word, function_id, origin))
        push_slowly(anchor, function_id, check_word, origin);
}

JP_NOINLINE static void pop_slowly(uintptr_t anchor, bool from_sp) {
    bool is_same_stack = is_on_own_stack(FRAMES.top->anchor) == is_on_own_stack(anchor);
    size_t dropped = drop_ended(anchor);
    /* Generated code may pop by a tail call. Its own frame has then just been dropped. */
    if (from_sp && dropped == 1 && is_same_stack)
        return;
    pushed_frame *top = FRAMES.top;
    if (self.overflow) {
        self.overflow--;
    } else if (anchor_of(top) == anchor || (from_sp && !dropped && is_from_sp(top))) {
        if (is_in_doubt(top)) /* the pop may be meant for an older frame */
            set_doubt(top, true);
        FRAMES.top--;
    }
}

static inline void pop(uintptr_t anchor, bool from_sp) {
    if (!jitprof_private_is_newest(anchor))
        pop_slowly(anchor, from_sp);
    else
        FRAMES.top--;
}

static inline void set_line(uintptr_t anchor, int line, bool from_sp) {
    if (JP_UNLIKELY(FRAMES.top->anchor != anchor))
        drop_ended(anchor);
    if (!self.overflow && (anchor_of(FRAMES.top) == anchor || (from_sp && is_from_sp(FRAMES.top))))
        FRAMES.top->line = line;
}

void jitprof_push(uint64_t function_id) {
    push(JP_CALLERS_SP, function_id, JP_RETURN_ADDRESS, FROM_SP);
}

void jitprof_set_line(int line) {
    set_line(JP_CALLERS_SP, line, true);
}

void jitprof_pop(void) {
    pop(JP_CALLERS_SP, true);
}

JP_READS_ANYTHING void jitprof_push_in(const void *frame, uint64_t function_id) {
    push((uintptr_t)frame, function_id, *(const uintptr_t *)frame, 0);
}

JP_READS_ANYTHING void jitprof_private_push_here(const void *frame, uint64_t function_id) {
    push((uintptr_t)frame, function_id, *(const uintptr_t *)frame,
         (uint32_t)JP_RETURN_ADDRESS << 1);
}

void jitprof_private_note_load(void) {
    jp_jumps_watch_new_libraries();
}

void jitprof_set_line_in(const void *frame, int line) {
    set_line((uintptr_t)frame, line, false);
}

void jitprof_pop_in(const void *frame) {
    pop((uintptr_t)frame, false);
}

size_t jitprof_depth(void) {
    drop_ended(JP_CALLERS_SP);
    return (self.bottom ? (size_t)(FRAMES.top - self.bottom) : 0) + self.overflow;
}

void jitprof_unwind_to(size_t depth) {
    size_t kept = self.bottom ? (size_t)(FRAMES.top - self.bottom) : 0;
    bool drops_doubt = depth < kept && is_in_doubt(self.bottom + depth + 1);
    if (depth < kept)
        FRAMES.top = self.bottom + depth;
    /* The program has now said which frames remain, unless this call belongs to some deeper
     * function. */
    if (is_in_doubt(FRAMES.top) && (drops_doubt || JP_CALLERS_SP >= self.landed_at))
        set_doubt(FRAMES.top, false);
    if (depth < kept + self.overflow)
        self.overflow = depth > kept ? depth - kept : 0;
}

/* Jumps */

static jump_target *targets(void) {
    return self.record->stacks->targets;
}

/* Forgets the targets that lie deeper, and returns this one, or NULL. */
static jump_target *find_target(uintptr_t sp, uintptr_t address) {
    while (self.target_count && targets()[self.target_count - 1].sp < sp)
        self.target_count--;
    for (size_t i = self.target_count; i-- > 0 && targets()[i].sp == sp;)
        if (targets()[i].address == (uint32_t)address)
            return &targets()[i];
    return NULL;
}

void jp_guest_note_setjmp(uintptr_t sp, uintptr_t address) {
    if (!self.bottom || !is_on_own_stack(sp))
        return;
    drop_ended(sp);
    jump_target *target = find_target(sp, address);
    if (!target && self.target_count < MOST_TARGETS)
        target = &targets()[self.target_count++];
    if (target)
        *target = (jump_target){sp, (uint32_t)address, (uint32_t)(FRAMES.top - self.bottom)};
}

static void doubt(pushed_frame *frame, uintptr_t landed_at) {
    frame->anchor = anchor_of(frame) - 1;
    self.landed_at = landed_at;
}

void jp_guest_note_longjmp(uintptr_t sp, uintptr_t address) {
    if (!self.bottom || !is_on_own_stack(sp))
        return;
    drop_ended(sp);
    /* An unknown setjmp usually came before the thread's first push. */
    const jump_target *target = find_target(sp, address);
    uintptr_t nearest = anchor_of(FRAMES.top);
    pushed_frame *oldest = self.bottom + (target ? target->depth : 0) + 1;
    for (pushed_frame *frame = FRAMES.top;
         frame >= oldest && !is_in_doubt(frame) && (target || anchor_of(frame) == nearest); frame--)
        doubt(frame, sp);
}

void jp_guest_note_unwinding(uintptr_t sp) {
    if (self.bottom && is_on_own_stack(sp))
        drop_ended(sp);
}

/* The last byte of the push's call, or 0. It lies within a gigabyte of `near`. */
static uintptr_t call_of(const pushed_frame *frame, uintptr_t near) {
    if (is_from_sp(frame))
        return jp_without_signature(frame->check_word) - 1;
    int32_t twice_the_distance = (int32_t)(frame->origin - ((uint32_t)near << 1));
    return frame->origin ? near + (uintptr_t)(intptr_t)(twice_the_distance / 2) - 1 : 0;
}

void jp_guest_note_catch(const jp_catcher *catcher) {
    jp_guest_note_unwinding(catcher->sp);
    if (FRAMES.top->anchor == no_frame.anchor || !is_on_own_stack(catcher->sp))
        return;
    uintptr_t end = catcher->end_of_frame(catcher->sp);
    for (pushed_frame *frame = FRAMES.top; frame->anchor < end && !is_in_doubt(frame); frame--)
        if (catcher->may_be_in_try(call_of(frame, catcher->address)))
            doubt(frame, catcher->sp);
}

/* Sampling */

static bool is_same_function(const jp_step *step, uintptr_t address) {
    const jp_region *region = step->region;
    if (address < region->start || address >= region->end)
        return false;
    jp_fde fde;
    return region->source != JP_FROM_LIBRARY || !jp_region_find_fde(region, step->address, &fde) ||
           (address >= fde.start && address < fde.end);
}

/* With a link register, a return address may be stored anywhere in its frame. So it is recognised
 * by its value, not its place. */
static bool is_its_return_address(const pushed_frame *frame, const jp_step *step,
                                  const jp_walk *walk) {
    if (!JP_HAS_LINK_REGISTER)
        return anchor_of(frame) == step[1].sp - JP_RETURN_ADDRESS_DEPTH;
    uintptr_t caller = step + 1 < walk->steps + walk->count ? step[1].address : walk->stop.address;
    uintptr_t returns_to = jp_without_signature(frame->check_word);
    return returns_to == caller + 1 || caller % 2 == 0; /* even: a signal, not a call */
}

/* `step` is the native frame that holds the anchor, or NULL if the walk ended before it. */
static bool is_alive(const pushed_frame *frame, const jp_step *step, const jp_walk *walk,
                     jp_memory *memory) {
    uintptr_t word;
    if (is_from_sp(frame))
        return !step || is_same_function(step, jp_without_signature(frame->check_word) - 1);
    /* A frame's unused parts keep old words, so the anchor must be where its return address is. */
    if (step && !is_its_return_address(frame, step, walk))
        return false;
    return jp_memory_read(memory, anchor_of(frame), &word) && word == frame->check_word;
}

/* A frame that is not alive in this walk may still be alive on a coroutine's stack, or in the cold
 * part of its function. */
static bool has_surely_ended(const pushed_frame *frame, bool has_holder, const jp_walk *walk) {
    if (walk->end != JP_GAP_NONE)
        return false;
    return has_holder ? !is_from_sp(frame) : walk->steps->sp - frame->anchor < 16 * JP_PAGE;
}

void jp_guest_read(const jp_guest_mark *mark, const jp_walk *walk, jp_memory *memory,
                   jp_guest_stack *stack) {
    const jp_step *step = walk->steps, *const end = walk->steps + walk->count;
    for (pushed_frame *frame = mark->top; frame && frame->anchor != UINTPTR_MAX; frame--) {
        const jp_step *holder = step;
        uintptr_t anchor = anchor_of(frame);
        while (holder < end && !(anchor >= holder[0].sp && anchor < holder[1].sp))
            holder++;
        bool is_beyond = holder == end ? walk->end != JP_GAP_NONE && anchor >= end->sp
                                       : jp_resume_gap_of(holder) != JP_GAP_NONE;
        if (frame->check_word == KNOWN_ENDED)
            continue;
        if ((holder == end && !is_beyond) ||
            !is_alive(frame, is_beyond ? NULL : holder, walk, memory)) {
            if (!is_beyond && has_surely_ended(frame, holder < end, walk))
                frame->check_word = KNOWN_ENDED; /* or the same call again would revive it */
            continue;
        }
        if (stack->count == stack->capacity || (frame == mark->top && mark->has_overflowed))
            stack->doubt = JP_GAP_TOO_DEEP;
        if (stack->count == stack->capacity)
            break;
        step = holder;
        const jp_guest_frame *last = stack->count ? &stack->frames[stack->count - 1] : NULL;
        if (!is_in_doubt(frame))
            stack->frames[stack->count++] = (jp_guest_frame){
                frame->function_id, anchor, (uint32_t)frame->line, .is_function = true};
        else if (!last || !last->is_gap || last->anchor != anchor)
            stack->frames[stack->count++] =
                (jp_guest_frame){.anchor = anchor, .offset = JP_GAP_GUEST_FRAMES, .is_gap = true};
    }
}
