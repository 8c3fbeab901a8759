/* A code object may be freed, and its address reused, long before a recording is read. So its names
 * are copied when it is first seen, and it is known by its address only until it is freed. */
#include "runtimes/cpython/cpython.h"

#include "base/bytes.h"
#include "base/publish.h"

enum {
    BUCKET_BITS = 11,
    WAYS = 4,
    LONGEST_NAME = 4096,           /* characters; the rest is dropped */
    LARGEST_LINE_TABLE = 256 << 10 /* bytes; later instructions have no line */
};

/* Handlers write entries without any lock. One that two of them have torn matches no address. */
typedef struct {
    _Atomic uint64_t id, id_xor_address;
} entry;

/* For samples. An entry is removed when its code object is freed. */
static _Alignas(64) entry alive[1 << BUCKET_BITS][WAYS];
/* Nothing on a thread's stack is freed while it takes a snapshot, so that needs no watching. */
static entry in_snapshot[64][WAYS];

/* For blocked threads. It is the worker's own, and holds until any code object is freed. */
static entry of_blocked[256][WAYS];
static _Atomic uint64_t freed; /* raised before the block can be used again */

static destructor deallocate_code; /* CPython's own */

static entry *bucket_of(const void *code) {
    return alive[(uintptr_t)code * 0x9e3779b97f4a7c15u >> (64 - BUCKET_BITS)];
}

/* Relaxed loads could pass the rise of `freed` in `forget`. */
static uint64_t id_if_for(entry *entry, const void *code) {
    uint64_t id = atomic_load(&entry->id), check = atomic_load(&entry->id_xor_address);
    return (id ^ check) == (uintptr_t)code ? id : 0;
}

static void fill(entry *entry, const void *code, uint64_t id) {
    atomic_store_explicit(&entry->id, id, memory_order_relaxed);
    atomic_store_explicit(&entry->id_xor_address, id ^ (uintptr_t)code, memory_order_relaxed);
}

static void forget(const void *code) {
    atomic_fetch_add(&freed, 1);
    entry *bucket = bucket_of(code);
    for (int way = 0; way < WAYS; way++)
        if (id_if_for(&bucket[way], code))
            fill(&bucket[way], NULL, 0);
}

static void forget_and_deallocate(PyObject *code) {
    forget(code);
    deallocate_code(code);
#ifdef Py_GIL_DISABLED
    forget(code); /* it looked alive to other threads' handlers for a moment longer */
#endif
}

/* A frame that is not filled in yet may lead to code that another thread is freeing. Either that
 * thread sees the entry, or this one sees the count rise. */
static void remember(entry *entry, const void *code, uint64_t id, uint64_t freed_before) {
    fill(entry, code, id);
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load(&freed) != freed_before)
        fill(entry, NULL, 0);
}

void jp_code_objects_watch(void) {
    deallocate_code = PyCode_Type.tp_dealloc;
    jp_publish_for_hook();
    PyCode_Type.tp_dealloc = forget_and_deallocate;
}

void jp_code_objects_forget(void) {
    for (size_t bucket = 0; bucket < JP_COUNT(alive); bucket++)
        for (int way = 0; way < WAYS; way++)
            if (atomic_load_explicit(&alive[bucket][way].id, memory_order_relaxed))
                fill(&alive[bucket][way], NULL, 0);
    jp_code_objects_forget_blocked();
}

void jp_code_objects_forget_blocked(void) {
    memset(of_blocked, 0, sizeof of_blocked);
}

void jp_code_objects_before_blocked(void) {
    static uint64_t freed_before;
    uint64_t freed_by_now = atomic_load(&freed);
    if (freed_by_now != freed_before)
        jp_code_objects_forget_blocked();
    freed_before = freed_by_now;
}

void jp_code_objects_forget_snapshot(void) {
    memset(in_snapshot, 0, sizeof in_snapshot);
}

#ifdef Py_GIL_DISABLED

/* A freed block keeps its type, and both its counts are zero. Frames do not count their references
 * to code, but the collector tracks that from when it is whole until it is freed. */
static bool is_alive(const PyObject *object) {
    enum { IS_TRACKED = 1 };
    if (object->ob_ref_local == _Py_IMMORTAL_REFCNT_LOCAL)
        return true;
    if (object->ob_type == &PyCode_Type)
        return object->ob_gc_bits & IS_TRACKED;
    return object->ob_ref_local != 0 || object->ob_ref_shared >> _Py_REF_SHARED_SHIFT != 0;
}

#else

/* A freed block keeps its type, but has a pointer or NULL in place of the reference count. */
static bool is_alive(const PyObject *object) {
    uint64_t count = *(const uint64_t *)object;
    return count != 0 && (uint16_t)(count >> 32) == 0;
}

#endif

/* Where the object's first `size` bytes can be read, or NULL if it is no live one of that type. */
static const void *view_object(const void *pointer, size_t size, PyTypeObject *type,
                               jp_memory *memory) {
    const PyObject *object =
        (uintptr_t)pointer % sizeof pointer == 0 ? jp_memory_view(memory, pointer, size) : NULL;
    return object && object->ob_type == type && is_alive(object) ? object : NULL;
}

typedef struct {
    const void *data;
    size_t size;
    uint8_t character_size;
} contents;

static size_t at_most(Py_ssize_t count, size_t limit) {
    return (size_t)count < limit ? (size_t)count : limit;
}

/* A name that is no plain string, which `code.replace` allows, reads as empty. */
static contents read_string(PyObject *string, jp_memory *memory) {
    contents none = {.character_size = 1};
    const PyASCIIObject *head = view_object(string, sizeof *head, &PyUnicode_Type, memory);
    if (!head || !head->state.compact)
        return none;
    size_t head_size = head->state.ascii ? sizeof *head : sizeof(PyCompactUnicodeObject);
    size_t size = at_most(head->length, LONGEST_NAME) * head->state.kind;
    const void *data = jp_memory_view(memory, (const char *)string + head_size, size);
    return data ? (contents){data, size, head->state.kind} : none;
}

static contents read_line_table(PyObject *bytes, jp_memory *memory) {
    const PyVarObject *head = view_object(bytes, sizeof(PyBytesObject), &PyBytes_Type, memory);
    if (!head)
        return (contents){0};
    size_t size = at_most(head->ob_size, LARGEST_LINE_TABLE);
    const void *data =
        jp_memory_view(memory, (const char *)bytes + offsetof(PyBytesObject, ob_sval), size);
    return (contents){.data = data, .size = data ? size : 0};
}

static uint8_t *put_string(uint8_t *at, contents text) {
    return jp_put_bytes(jp_put_raw(at, &text.character_size, 1), text.data, text.size);
}

static bool starts_with(contents text, const char *start) {
    size_t size = strlen(start);
    return text.character_size == 1 && text.size >= size && memcmp(text.data, start, size) == 0;
}

/* Whether the code may have been made from text that is in no file, so that its line table does not
 * tell it from other code. What cloudpickle has sent must stay equal to its sender's code. */
static bool is_generated(contents file) {
    const char *path = file.data;
    if (file.size > 2 * file.character_size && (path[0] == '/' || path[file.character_size] == ':'))
        return false;
    return !starts_with(file, "<frozen ") && !starts_with(file, "<dynamic-code>");
}

/* All dataclasses' methods are compiled under one name, and only their functions are renamed. */
static contents read_name(const PyCodeObject *code, const PyCodeObject *head, const void *function,
                          jp_memory *memory) {
    contents name = read_string(head->co_qualname, memory);
    if (!starts_with(name, "__create_fn__.<locals>."))
        return name;
    const PyFunctionObject *view = view_object(function, sizeof *view, &PyFunction_Type, memory);
    bool is_its = view && view->func_code == (const PyObject *)code;
    return is_its ? read_string(view->func_qualname, memory) : name;
}

/* Equal code gets an equal id, so a program that makes one function a million times defines it
 * once. */
static uint64_t define(const PyCodeObject *code, const void *function, jp_memory *memory,
                       jp_ring *definitions) {
    const PyCodeObject *head = view_object(code, JP_CODE_HEAD_SIZE, &PyCode_Type, memory);
    if (!head)
        return 0;
    enum { ID_SIZE = 8, FIXED_SIZE = ID_SIZE + 4 + 2 + 3 * JP_LENGTH_SIZE };
    contents name = read_name(code, head, function, memory);
    contents file = read_string(head->co_filename, memory);
    contents lines = read_line_table(head->co_linetable, memory);
    bool has_digest = is_generated(file);
    uint64_t digest = has_digest ? jp_code_digest(code, memory) : 0;
    size_t size = FIXED_SIZE + name.size + file.size + lines.size + has_digest * sizeof digest;
    uint8_t *record = jp_ring_reserve(definitions, JP_TAG_PYTHON_CODE, size);
    if (!record)
        return 0;
    uint8_t *at = jp_put_u32(record + ID_SIZE, (uint32_t)head->co_firstlineno);
    at = jp_put_bytes(put_string(put_string(at, name), file), lines.data, lines.size);
    if (has_digest)
        jp_put_u64(at, digest);
    uint64_t id = jp_content_id(jp_hash(0, record + ID_SIZE, size - ID_SIZE));
    jp_put_u64(record, id);
    jp_ring_commit(definitions);
    return id;
}

uint64_t jp_code_object_known_id(const PyCodeObject *code) {
    entry *bucket = bucket_of(code);
    uint64_t id = 0;
    for (int way = 0; way < WAYS && !id; way++)
        id = id_if_for(&bucket[way], code);
    return id;
}

uint64_t jp_code_object_id(PyCodeObject *code, const void *function, jp_memory *memory,
                           const jp_definitions *definitions) {
    entry *bucket = bucket_of(code), *vacant = NULL;
    if (definitions->purpose == JP_FOR_SNAPSHOT)
        bucket = in_snapshot[jp_mix((uintptr_t)code) % JP_COUNT(in_snapshot)];
    else if (definitions->purpose == JP_FOR_BLOCKED)
        bucket = of_blocked[jp_mix((uintptr_t)code) % JP_COUNT(of_blocked)];
    for (int way = 0; way < WAYS; way++) {
        uint64_t id = id_if_for(&bucket[way], code);
        if (id)
            return id;
        if (!atomic_load_explicit(&bucket[way].id, memory_order_relaxed))
            vacant = &bucket[way];
    }
    uint64_t freed_before = atomic_load(&freed);
    uint64_t id = define(code, function, memory, definitions->ring);
    if (id)
        remember(vacant ? vacant : &bucket[id % WAYS], code, id, freed_before);
    return id;
}
