#include "runtimes/cpython/cpython.h"

#include "base/bytes.h"

/* Before 3.15 the interpreter does not export its tables of opcodes, so its headers define them. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#if PY_VERSION_HEX < 0x030D0000
#define NEED_OPCODE_TABLES
#include <internal/pycore_opcode.h>
#else
#include <internal/pycore_code.h>
#include <internal/pycore_optimizer.h>
#include <opcode.h>
#if PY_VERSION_HEX < 0x030F0000
#define NEED_OPCODE_METADATA
#endif
#include <internal/pycore_opcode_metadata.h>
#endif
#pragma GCC diagnostic pop

/* These bound the handler's time. What lies beyond them is not told apart. */
enum { MOST_OBJECTS = 512, DEEPEST = 4, LONGEST_DATA = 32 << 10 };

typedef struct {
    jp_memory *memory;
    uint64_t hash;
    int objects_left;
    bool has_failed;
} hasher;

static const void *view(hasher *h, const void *pointer, size_t size) {
    const void *bytes = jp_memory_view(h->memory, pointer, size);
    h->has_failed |= !bytes;
    return bytes;
}

static size_t within_limit(size_t size) {
    return size < LONGEST_DATA ? size : LONGEST_DATA;
}

static void add_bytes(hasher *h, const void *object, size_t offset, size_t size) {
    size = within_limit(size);
    const void *data = size ? view(h, (const char *)object + offset, size) : NULL;
    h->hash = jp_hash(h->hash, data, data ? size : 0);
}

/* Puts back the instruction that the JIT has replaced by an entry to its trace. */
static void undo_executor(hasher *h, const PyCodeObject *head, uint8_t instruction[2]) {
#if PY_VERSION_HEX >= 0x030D0000
    if (instruction[0] != ENTER_EXECUTOR)
        return;
    uintptr_t list = (uintptr_t)head->co_executors + offsetof(_PyExecutorArray, executors);
    const uintptr_t *executor =
        view(h, (const void *)(list + instruction[1] * sizeof *executor), sizeof *executor);
    const void *address = executor ? (void *)(*executor + offsetof(_PyExecutorObject, vm_data)) : 0;
    const _PyVMData *replaced = address ? view(h, address, sizeof *replaced) : NULL;
    if (replaced) {
        instruction[0] = replaced->opcode;
        instruction[1] = replaced->oparg;
    }
#else
    (void)h, (void)head, (void)instruction;
#endif
}

/* Adds nothing while a tracer has replaced instructions, whose lengths are then unknown. */
static void add_bytecode(hasher *h, const PyCodeObject *code, const PyCodeObject *head) {
    size_t size = within_limit(2 * (size_t)head->ob_base.ob_size);
    const uint8_t *bytes = view(h, code->co_code_adaptive, size);
    uint64_t hash = h->hash;
    for (size_t at = 0; bytes && at < size;) {
        uint8_t instruction[2] = {bytes[at], bytes[at + 1]};
        undo_executor(h, head, instruction);
#if PY_VERSION_HEX >= 0x030C0000
        if (instruction[0] >= MIN_INSTRUMENTED_OPCODE)
            return;
#endif
        instruction[0] = _PyOpcode_Deopt[instruction[0]];
        hash = jp_hash(hash, instruction, sizeof instruction);
        at += 2 * (1 + (size_t)_PyOpcode_Caches[instruction[0]]);
    }
    h->hash = hash;
}

static void add_integer(hasher *h, const PyObject *integer) {
    const PyVarObject *head = view(h, integer, sizeof *head);
    if (!head)
        return;
    size_t word = (size_t)head->ob_size; /* from 3.12, a count of digits above a sign and a flag */
    size_t digits = PY_VERSION_HEX >= 0x030C0000 ? word >> 3 : head->ob_size < 0 ? -word : word;
    h->hash = jp_mix(h->hash + (PY_VERSION_HEX >= 0x030C0000 ? word & 3 : word));
    add_bytes(h, integer, sizeof *head, digits * sizeof(digit));
}

static void add_string(hasher *h, const PyObject *string) {
    const PyASCIIObject *head = view(h, string, sizeof *head);
    if (head && head->state.compact)
        add_bytes(h, string, head->state.ascii ? sizeof *head : sizeof(PyCompactUnicodeObject),
                  (size_t)head->length * head->state.kind);
}

static void add_object(hasher *h, const PyObject *object, int depth);

static void add_tuple(hasher *h, const PyObject *tuple, size_t count, int depth) {
    PyObject *const *items = ((const PyTupleObject *)tuple)->ob_item;
    for (size_t at = 0; at < count && h->objects_left > 0; at++) {
        PyObject *const *item = view(h, items + at, sizeof *item);
        if (!item)
            return;
        add_object(h, *item, depth + 1);
    }
}

static void add_code(hasher *h, const PyCodeObject *code, int depth) {
    const PyCodeObject *head = view(h, code, JP_CODE_HEAD_SIZE);
    if (head) {
        add_bytecode(h, code, head);
        add_object(h, head->co_consts, depth + 1);
        add_object(h, head->co_names, depth + 1);
        add_object(h, head->co_localsplusnames, depth + 1);
    }
}

/* Any other constant, such as None or a frozenset, counts only for its place among the rest. */
static void add_object(hasher *h, const PyObject *object, int depth) {
    h->hash = jp_mix(h->hash + 1);
    if (h->objects_left-- <= 0 || depth > DEEPEST || (uintptr_t)object % sizeof object)
        return;
    const PyVarObject *head = view(h, object, sizeof *head);
    const PyTypeObject *type = head ? head->ob_base.ob_type : NULL;
    if (type == &PyUnicode_Type)
        add_string(h, object);
    else if (type == &PyLong_Type || type == &PyBool_Type)
        add_integer(h, object);
    else if (type == &PyFloat_Type)
        add_bytes(h, object, offsetof(PyFloatObject, ob_fval), sizeof(double));
    else if (type == &PyComplex_Type)
        add_bytes(h, object, offsetof(PyComplexObject, cval), 2 * sizeof(double));
    else if (type == &PyBytes_Type)
        add_bytes(h, object, offsetof(PyBytesObject, ob_sval), (size_t)head->ob_size);
    else if (type == &PyTuple_Type)
        add_tuple(h, object, (size_t)head->ob_size, depth);
    else if (type == &PyCode_Type)
        add_code(h, (const PyCodeObject *)object, depth);
}

uint64_t jp_code_digest(const PyCodeObject *code, jp_memory *memory) {
    hasher h = {.memory = memory, .objects_left = MOST_OBJECTS};
    add_code(&h, code, 0);
    return h.has_failed ? 0 : h.hash | 1;
}
