#include "registry/functions.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/errors.h"
#include "base/records.h"
#include "os/os.h"
#include "registry/interned.h"

typedef struct {
    uint64_t id;
    bool is_used;
    jp_function function; /* without a name, it has been sampled but not yet defined */
} slot;

/* Under JP_LOCK_FUNCTIONS. */
static struct {
    slot *slots;
    size_t count, capacity;
    uint64_t last_given;
} functions = {.last_given = (uint64_t)1 << 62};

static slot *slot_in(slot *slots, size_t capacity, uint64_t id) {
    for (size_t at = jp_mix(id);; at++) {
        slot *slot = &slots[at & (capacity - 1)];
        if (!slot->is_used || slot->id == id)
            return slot;
    }
}

static slot *find(uint64_t id) {
    slot *slot = functions.capacity ? slot_in(functions.slots, functions.capacity, id) : NULL;
    return slot && slot->is_used ? slot : NULL;
}

/* NULL when out of memory. */
static slot *add(uint64_t id) {
    if (functions.count >= functions.capacity / 2) {
        size_t capacity = functions.capacity ? functions.capacity * 2 : 64;
        slot *slots = calloc(capacity, sizeof *slots);
        if (!slots)
            return NULL;
        for (size_t i = 0; i < functions.capacity; i++)
            if (functions.slots[i].is_used)
                *slot_in(slots, capacity, functions.slots[i].id) = functions.slots[i];
        free(functions.slots);
        functions.slots = slots;
        functions.capacity = capacity;
    }
    slot *added = slot_in(functions.slots, functions.capacity, id);
    *added = (slot){.id = id, .is_used = true};
    functions.count++;
    return added;
}

uint64_t jp_function_code(uint64_t id) {
    return jp_content_id(jp_hash(JP_TAG_FUNCTION, &id, sizeof id));
}

static void describe(uint64_t id, const jp_function *function, jp_buffer *out) {
    jp_buffer_add_number(out, jp_function_code(id), 8);
    jp_buffer_add_number(out, id, 8);
    jp_buffer_add_number(out, (uint32_t)function->line, 4);
    jp_buffer_add_text(out, function->name);
    jp_buffer_add_text(out, function->file);
}

void jp_function_write(uint64_t id, jp_buffer *out) {
    jp_os_lock(JP_LOCK_FUNCTIONS);
    const jp_function *function = jp_interned_find(id);
    const slot *slot = find(id);
    if (!function && (slot || (slot = add(id))))
        function = &slot->function;
    size_t begun = jp_record_begin(out, JP_TAG_FUNCTION);
    describe(id, function ? function : &(jp_function){0}, out);
    jp_record_end(out, begun);
    jp_os_unlock(JP_LOCK_FUNCTIONS);
}

bool jp_function_find(uint64_t id, jp_function *out) {
    jp_os_lock(JP_LOCK_FUNCTIONS);
    const slot *slot = find(id);
    const jp_function *interned = jp_interned_find(id);
    *out = interned ? *interned : slot ? slot->function : (jp_function){0};
    jp_os_unlock(JP_LOCK_FUNCTIONS);
    return out->name != NULL;
}

static bool is_same(const jp_function *a, const jp_function *b) {
    return strcmp(a->name, b->name) == 0 && a->line == b->line &&
           strcmp(a->file ? a->file : "", b->file ? b->file : "") == 0;
}

static int define(uint64_t id, jp_function function, jp_record_writer write_late) {
    slot *slot = find(id);
    if (slot && slot->function.name)
        return is_same(&slot->function, &function)
                   ? 0
                   : jp_fail("function id %llu is already another function's", (long long)id);
    bool was_sampled = slot != NULL;
    char *name = strdup(function.name), *file = function.file ? strdup(function.file) : NULL;
    if (!name || (function.file && !file) || !(slot || (slot = add(id)))) {
        free(name);
        free(file);
        return jp_fail("out of memory");
    }
    slot->function = (jp_function){name, file, function.line};
    if (was_sampled) {
        jp_buffer payload = {0};
        describe(id, &function, &payload);
        if (!payload.failed)
            write_late(JP_TAG_FUNCTION, payload.bytes, payload.size);
        jp_buffer_free(&payload);
    }
    return 0;
}

int jp_function_define(uint64_t id, jp_function function, jp_record_writer write_late) {
    if (!function.name || !*function.name)
        return jp_fail("a function needs a name");
    if (function.line < 0)
        return jp_fail("line %d is negative", function.line);
    jp_os_lock(JP_LOCK_FUNCTIONS);
    int result = define(id, function, write_late);
    jp_os_unlock(JP_LOCK_FUNCTIONS);
    return result;
}

uint64_t jitprof_new_function_id(void) {
    jp_os_lock(JP_LOCK_FUNCTIONS);
    while (find(++functions.last_given))
        continue;
    uint64_t id = functions.last_given;
    jp_os_unlock(JP_LOCK_FUNCTIONS);
    return id;
}

/* States, under the same lock */

static const char *state_names[256] = {
    [JITPROF_STATE_JIT] = "jit",           [JITPROF_STATE_INTERPRETER] = "interpreter",
    [JITPROF_STATE_NATIVE] = "native",     [JITPROF_STATE_GC] = "gc",
    [JITPROF_STATE_COMPILER] = "compiler",
};

uint64_t jp_state_code(jitprof_state state) {
    return jp_content_id(jp_hash(JP_TAG_STATE, &state, sizeof state));
}

const char *jp_state_name(jitprof_state state) {
    jp_os_lock(JP_LOCK_FUNCTIONS);
    const char *name = state < JP_COUNT(state_names) ? state_names[state] : NULL;
    jp_os_unlock(JP_LOCK_FUNCTIONS);
    return name ? name : "unknown";
}

jitprof_state jitprof_state_named(const char *name) {
    if (!name || !*name) {
        jp_fail("a state needs a name");
        return JITPROF_STATE_AUTOMATIC;
    }
    jp_os_lock(JP_LOCK_FUNCTIONS);
    jitprof_state state = 1;
    while (state < JP_COUNT(state_names) && state_names[state] && strcmp(state_names[state], name))
        state++;
    if (state == JP_COUNT(state_names) ||
        !(state_names[state] || (state_names[state] = strdup(name)))) {
        jp_fail("there is no room for another state; a process can have 255");
        state = JITPROF_STATE_AUTOMATIC;
    }
    jp_os_unlock(JP_LOCK_FUNCTIONS);
    return state;
}
