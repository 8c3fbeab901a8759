#include "sampling/sample_slot.h"

#include "base/bytes.h"
#include "os/os.h"
#include "registry/registry.h"
#include "sampling/code_source.h"
#include "sampling/long_sleep.h"

enum { DEEPEST_LAUNCH = 16 };

/* Where guest frames come from. In one native frame, the earlier are nearer the leaf. */
enum { INTERPRETED, PUSHED, REPORTED, SOURCES };

static jp_frame gap_frame(enum jp_gap gap) {
    return (jp_frame){.offset = gap, .kind = JP_FRAME_GAP};
}

static jp_frame gap_frame_at(enum jp_gap gap, uintptr_t address) {
    if (gap == JP_GAP_UNKNOWN_CODE && !address) /* a blocked thread's registers are hidden */
        return gap_frame(JP_GAP_NATIVE_FRAMES);
    return (jp_frame){
        .code = gap == JP_GAP_UNKNOWN_CODE ? address : 0, .offset = gap, .kind = JP_FRAME_GAP};
}

static jp_frame native_frame(const jp_step *step) {
    const jp_region *region = step->region;
    uint32_t offset = (uint32_t)(step->address - region->start);
    if (region->lifetime == JP_UNLISTED)
        return (jp_frame){.code = region->id, .offset = offset, .kind = JP_FRAME_UNLISTED};
    if (region->annotations && region->annotations->is_function)
        return (jp_frame){.code = region->annotations->function_id, .kind = JP_FRAME_FUNCTION};
    return (jp_frame){.region = region, .offset = offset, .kind = JP_FRAME_REGION};
}

/* The source whose next frame is nearest the leaf, or NULL. */
static jp_guest_stack *next_guests(jp_guest_stack guests[SOURCES]) {
    jp_guest_stack *next = NULL;
    for (jp_guest_stack *stack = guests; stack < guests + SOURCES; stack++)
        if (stack->count && (!next || stack->frames->anchor < next->frames->anchor))
            next = stack;
    return next;
}

static jp_frame take_guest(jp_guest_stack *guests) {
    const jp_guest_frame *guest = guests->frames++;
    guests->count--;
    if (guest->is_gap)
        return gap_frame(guest->offset);
    if (guest->names_native_frame)
        return (jp_frame){.code = guest->code, .kind = JP_FRAME_NAMED_BY_HOOK};
    return (jp_frame){.code = guest->code,
                      .offset = guest->offset,
                      .kind = guest->is_function ? JP_FRAME_FUNCTION : JP_FRAME_INTERPRETED};
}

/* A sample's frames so far, leaf first, in a slot's array. */
typedef struct {
    jp_frame *frames;
    size_t count;
} frame_list;

static void cut_middle(frame_list *list) {
    enum { HALF = JP_DEEPEST_SAMPLE / 2 };
    if (list->count <= JP_DEEPEST_SAMPLE)
        return;
    memmove(list->frames + HALF, list->frames + list->count - HALF, HALF * sizeof(jp_frame));
    list->frames[HALF - 1] = gap_frame(JP_GAP_TOO_DEEP);
    list->count = JP_DEEPEST_SAMPLE;
}

JP_INLINE void append(frame_list *list, jp_frame frame) {
    if (JP_UNLIKELY(list->count == 2 * JP_DEEPEST_SAMPLE))
        cut_middle(list);
    list->frames[list->count++] = frame;
}

/* Puts each guest frame just inside the native frame that runs it, and uses the guests up. */
static void interleave(const jp_walk *walk, jp_guest_stack guests[SOURCES], frame_list *list) {
    jp_guest_stack *next = next_guests(guests);
    for (const jp_step *step = walk->steps; step < walk->steps + walk->count; step++) {
        jp_frame native = native_frame(step);
        enum jp_gap gap = jp_resume_gap_of(step);
        if (gap)
            append(list, gap_frame_at(gap, step->address));
        while (next && next->frames->anchor >= step[0].sp && next->frames->anchor < step[1].sp) {
            jp_frame guest = take_guest(next);
            if (guest.kind == JP_FRAME_NAMED_BY_HOOK)
                native = guest;
            else
                append(list, guest);
            next = next_guests(guests);
        }
        if (!gap)
            append(list, native);
    }
    if (walk->end != JP_GAP_NONE)
        append(list, gap_frame_at(walk->end, walk->stop.address));
    else if (next)
        append(list, gap_frame(JP_GAP_NATIVE_FRAMES));

    /* The native walk never came this far. */
    while (next) {
        uintptr_t anchor = next->frames->anchor;
        append(list, take_guest(next));
        next = next_guests(guests);
        if (!next || next->frames->anchor != anchor)
            append(list, gap_frame(next ? JP_GAP_NATIVE_FRAMES : JP_GAP_THREAD_START));
    }
    enum jp_gap doubt = JP_GAP_NONE;
    for (int source = 0; source < SOURCES && doubt == JP_GAP_NONE; source++)
        doubt = guests[source].doubt;
    if (doubt != JP_GAP_NONE)
        append(list, gap_frame(doubt));
}

static bool define_unlisted_libraries(jp_sample_slot *slot) {
    for (size_t i = 0; i < slot->unwinder.unlisted_count; i++) {
        const jp_region *region = &slot->unwinder.unlisted[i].region;
        uint8_t *at = jp_ring_reserve(&slot->ring, JP_TAG_LIBRARY,
                                      2 * sizeof region->id + region->description_size);
        if (!at)
            return false;
        at = jp_put_u64(jp_put_u64(at, region->id), 0);
        jp_put_raw(at, region->description, region->description_size);
        jp_ring_commit(&slot->ring);
    }
    return true;
}

/* A snapshot or an allocation's stack starts at whoever called this library. */
static void skip_frames_below(uintptr_t sp, jp_walk *walk) {
    for (; walk->count > 1 && walk->steps->sp < sp; walk->count--)
        walk->steps++;
}

/* Keeps what lies below `sp`, if the walk came that far. */
static void drop_frames_from(uintptr_t sp, jp_walk *walk, jp_guest_stack guests[SOURCES]) {
    for (size_t count = 0; count <= walk->count; count++) {
        if (walk->steps[count].sp >= sp) {
            walk->count = count;
            walk->end = JP_GAP_NONE;
        }
    }
    for (jp_guest_stack *stack = guests; stack < guests + SOURCES; stack++)
        while (stack->count && stack->frames[stack->count - 1].anchor >= sp)
            stack->count--;
}

typedef struct {
    jp_sample_slot *slot;
    jp_definitions definitions;
    frame_list list;
    jitprof_state state;
    uintptr_t lock_holder;
    bool lacks_room;
} builder;

/* Appends one thread's frames. Returns the launch that it works for, acquired, or NULL. */
static jp_launch *add_segment(builder *builder, const jp_segment *segment) {
    jp_sample_slot *slot = builder->slot;
    bool is_sampled_thread = !builder->list.count;
    jp_memory memory = {
        .own = segment->stack, .probe = jp_os_is_readable, .copies = segment->copies};
    jp_walk walk = {.steps = slot->steps + (is_sampled_thread ? 0 : JP_KEPT_STEPS),
                    .capacity = JP_DEEPEST_WALK};
    jp_hooks_begin(&slot->hooks, &memory);
    jp_unwind(&slot->unwinder, segment->registers, &memory, &walk);
    if (is_sampled_thread)
        slot->first_walk = walk;
    jp_resume_walk(&slot->unwinder, segment->position, &memory, &walk);
    skip_frames_below(segment->lowest_sp, &walk);
    builder->lacks_room |= !define_unlisted_libraries(slot);

    jp_guest_stack guests[] = {{.frames = slot->interpreted, .capacity = JP_DEEPEST_WALK},
                               {.frames = slot->pushed, .capacity = JP_DEEPEST_WALK},
                               {.frames = slot->reported, .capacity = JP_DEEPEST_WALK}};
    uintptr_t state_sp =
        jp_hooks_finish(&slot->hooks, segment->registers, &walk, &guests[REPORTED]);
    const jp_interpreter *interpreter = jp_interpreter_get();
    if (interpreter && segment->position)
        interpreter->read_from(segment->position, &walk, &memory, &builder->definitions,
                               &guests[INTERPRETED]);
    else if (interpreter)
        interpreter->read(&walk, &memory, &builder->definitions, &guests[INTERPRETED]);
    if (!segment->position)
        builder->lock_holder = guests[INTERPRETED].lock_holder;
    jp_guest_read(&segment->guest, &walk, &memory, &guests[PUSHED]);
    if (!builder->state)
        builder->state = segment->guest.state ? segment->guest.state : guests[INTERPRETED].state;
    /* A guest's state ends where it calls back into the interpreter. */
    bool has_called_back = guests[INTERPRETED].count && slot->interpreted->anchor < state_sp;
    if (!builder->state && is_sampled_thread && !has_called_back)
        builder->state = guests[REPORTED].state;

    uintptr_t pool_sp;
    jp_launch *launch = jp_launch_acquire(segment->task, &walk, &pool_sp);
    if (launch)
        drop_frames_from(pool_sp, &walk, guests);
    const jp_region *callee = segment->callee ? jp_registry_find(segment->callee) : NULL;
    if (callee)
        append(&builder->list,
               native_frame(&(jp_step){.address = segment->callee, .region = callee}));
    interleave(&walk, guests, &builder->list);
    return launch;
}

/* Adds the frames of whoever made this launch, and of whoever that thread works for. */
static void add_launchers(builder *builder, jp_launch *launch) {
    for (int depth = 0; launch; depth++) {
        jp_launch *outer = NULL;
        jp_stack stack = launch->stack;
        append(&builder->list, (jp_frame){.code = JP_LAUNCH_CODE,
                                          .offset = launch->thread_count,
                                          .kind = JP_FRAME_LAUNCH});
        if (depth == DEEPEST_LAUNCH)
            append(&builder->list, gap_frame(JP_GAP_TOO_DEEP));
        else
            outer = add_segment(builder, &(jp_segment){.registers = &launch->registers,
                                                       .stack = &stack,
                                                       .position = &launch->position,
                                                       .guest = launch->guest,
                                                       .task = &launch->task});
        jp_launch_release(launch);
        launch = outer;
    }
}

bool jp_sample_record(jp_sample_slot *slot, const jp_segment *segment, const jp_sample *head,
                      enum jp_purpose purpose) {
    builder builder = {slot, {&slot->ring, purpose}, {slot->frames, 0}, .state = head->state};
    add_launchers(&builder, add_segment(&builder, segment));
    cut_middle(&builder.list);
    size_t count = builder.list.count, size = sizeof(jp_sample) + count * sizeof(jp_frame);
    jp_evidence evidence;
    jp_memory memory = {
        .own = segment->stack, .probe = jp_os_is_readable, .copies = segment->copies};
    bool has_evidence =
        jp_late_names && jp_late_names->gather(slot->frames, count, &memory, &evidence);
    size += has_evidence ? sizeof evidence : 0;
    jp_sample *sample =
        builder.lacks_room ? NULL : jp_ring_reserve(&slot->ring, JP_TAG_SAMPLES, size);
    if (!sample)
        return false;
    *sample = *head;
    sample->count = (uint32_t)count;
    sample->state = builder.state;
    sample->lock_holder = builder.lock_holder;
    for (size_t i = 0; i < count; i++)
        sample->frames[i] = slot->frames[count - 1 - i];
    sample->has_evidence = has_evidence;
    if (has_evidence)
        memcpy(sample->frames + count, &evidence, sizeof evidence);
    jp_ring_commit(&slot->ring);
    /* The worker must make room, or look for code that it does not know yet. If it woke before the
     * commit, it would pass over the code's announcement without this sample. */
    if (has_evidence || slot->unwinder.unlisted_count ||
        jp_ring_used(&slot->ring) > JP_RING_BYTES / 8)
        jp_long_sleep_interrupt();
    return true;
}
