/* A thread that calls an allocator has its frames properly linked, unlike one that a signal has
 * interrupted. So they are followed without checks, as tracemalloc follows them. */
#include "runtimes/cpython/versions.h"

#include "heap/stack_cache.h"

enum { MOST_FRAMES = 1 << 12, MOST_ZONES = 8 };

#if PY_VERSION_HEX < 0x030D0000
#define Py_IsFinalizing _Py_IsFinalizing
#endif

/* False if there may be more than it can hold. */
static bool add_zones(uint64_t *hash, const void *frame_object) {
    jp_guest_frame frames[MOST_ZONES];
    jp_guest_stack zones = {.frames = frames, .capacity = MOST_ZONES};
    jp_zones_read(frame_object, &zones);
    for (size_t i = 0; i < zones.count; i++)
        *hash = jp_hash_word(*hash, frames[i].code);
    return zones.count < MOST_ZONES;
}

uint64_t jp_frames_hash(void) {
    if (Py_IsFinalizing()) /* a daemon thread's frames are freed under it */
        return 0;
    const PyThreadState *state = PyGILState_GetThisThreadState();
    if (!state)
        return 1;
    uint64_t hash = 0;
    size_t count = 0;
    const _PyInterpreterFrame *frame = newest_frame(state);
    for (; frame && frame != end_of_chain(state); frame = frame->previous) {
        if (++count > MOST_FRAMES)
            return 0;
        if (is_entry_frame(frame))
            continue;
        const PyCodeObject *code = code_of(frame);
        uint64_t id = jp_code_object_known_id(code);
        if (!id || (frame->frame_obj && !add_zones(&hash, frame->frame_obj)))
            return 0;
        hash = jp_hash_word(hash, id + (instruction_pointer(frame) - (uintptr_t)code));
    }
    return hash | 1;
}
