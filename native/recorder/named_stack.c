#include "recorder/named_stack.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "registry/functions.h"
#include "registry/interned.h"

static void add(jp_named_stack *named, jitprof_frame frame) {
    frame.name = frame.name ? strdup(frame.name) : NULL;
    frame.file = frame.file ? strdup(frame.file) : NULL;
    jp_buffer_add(&named->frames, &frame, sizeof frame);
}

static void add_function(jp_named_stack *named, uint64_t id, int line, bool inlined) {
    char nameless[48];
    jp_function function;
    if (!jp_function_find(id, &function)) {
        snprintf(nameless, sizeof nameless, "<function %llu>", (unsigned long long)id);
        function.name = nameless;
    }
    add(named, (jitprof_frame){function.name, function.file, .function_id = id, .line = line,
                               .inlined = inlined, .kind = JITPROF_FRAME_VIRTUAL});
}

static void add_generated(jp_named_stack *named, const jp_region *region, uint32_t offset) {
    const jp_annotations *source = region->annotations;
    int line = 0;
    for (size_t i = 0; i < source->line_count && source->lines[i].code_offset <= offset; i++)
        line = source->lines[i].line;
    add(named, (jitprof_frame){source->name, source->file, .address = region->start + offset,
                               .line = line, .kind = JITPROF_FRAME_JIT});
    for (size_t i = 0; i < source->inlined_count; i++) {
        const jitprof_inlined *range = &source->inlined[i];
        bool holds = range->start_offset <= offset && offset < range->end_offset;
        for (size_t call = 0; holds && call < range->call_count; call++)
            add_function(named, range->calls[call].function_id, range->calls[call].line, true);
    }
}

/* Returns the state that the frame implies, if it implies one. */
static const char *add_frame(jp_named_stack *named, const jp_frame *frame) {
    switch (frame->kind) {
    case JP_FRAME_REGION:
        if (frame->region->annotations) {
            add_generated(named, frame->region, frame->offset);
            return "jit";
        }
        /* Its name waits for the delivery: asking the loader takes a lock that the worker must not
         * wait for. Until then the id says which library it was. */
        add(named, (jitprof_frame){.address = frame->region->start + frame->offset,
                                   .function_id = frame->region->id,
                                   .kind = JITPROF_FRAME_NATIVE});
        return "native";
    case JP_FRAME_NAMED_LATE:
        add_frame(named, &(jp_frame){.offset = JP_GAP_NATIVE_FRAMES, .kind = JP_FRAME_GAP});
        add_generated(named, frame->region, frame->offset);
        return "jit";
    case JP_FRAME_UNLISTED:
        add(named, (jitprof_frame){.name = "<new library>", .kind = JITPROF_FRAME_NATIVE});
        return "native";
    case JP_FRAME_INTERPRETED:
        add(named, (jitprof_frame){.name = "<python>", .kind = JITPROF_FRAME_PYTHON});
        return "interpreter";
    case JP_FRAME_FUNCTION: {
        bool inlined = frame->offset - JP_LINE_IS_INLINED < JP_LINE_LIMIT;
        add_function(named, frame->code, (int)(frame->offset - (inlined ? JP_LINE_IS_INLINED : 0)),
                     inlined);
        return NULL;
    }
    case JP_FRAME_NAMED_BY_HOOK: {
        const jp_function *function = jp_interned_find(frame->code);
        add(named, (jitprof_frame){function->name, function->file, .line = function->line,
                                   .kind = JITPROF_FRAME_JIT});
        return "jit";
    }
    case JP_FRAME_LAUNCH:
        add(named, (jitprof_frame){.name = "<parallel region>", .kind = JITPROF_FRAME_NATIVE});
        return "native";
    default:
        add(named, (jitprof_frame){.name = JP_GAP_NAMES[frame->offset]});
        named->stack.complete = false;
        return "unknown";
    }
}

void jp_named_stack_make(const jp_sample *sample, jp_named_stack *named) {
    *named = (jp_named_stack){.stack = {.thread_id = sample->thread, .complete = true}};
    named->stack.state = "unknown";
    for (uint32_t i = 0; i < sample->count; i++) {
        const char *state = add_frame(named, &sample->frames[i]);
        named->stack.state = state ? state : named->stack.state;
    }
    if (sample->state != JITPROF_STATE_AUTOMATIC)
        named->stack.state = jp_state_name(sample->state);
}

void jp_named_stack_deliver(jp_named_stack *named, size_t depth, jitprof_stack_callback callback,
                            void *data) {
    jitprof_frame *frames = (jitprof_frame *)named->frames.bytes;
    size_t count = named->frames.size / sizeof *frames;
    size_t first = depth && depth < count ? count - depth : 0;
    bool is_whole = !named->frames.failed;
    for (size_t i = first; callback && i < count; i++) {
        if (frames[i].kind == JITPROF_FRAME_NATIVE && !frames[i].name) {
            frames[i].name = jp_libraries_name(frames[i].address, frames[i].function_id);
            frames[i].function_id = 0;
        }
        is_whole &= frames[i].name != NULL;
    }
    named->stack.frames = count ? frames + first : NULL;
    named->stack.frame_count = is_whole ? count - first : 0;
    named->stack.complete &= is_whole;
    if (callback)
        callback(&named->stack, data);
    for (size_t i = 0; i < count; i++) {
        free((char *)frames[i].name);
        free((char *)frames[i].file);
    }
    jp_buffer_free(&named->frames);
}
