/* Names from a function's debug information, and from the statement that defines a function. */
#include "runtimes/luajit/vm.h"

static bool add_bytes(jp_luajit_name *name, const char *bytes, size_t size) {
    size_t used = strlen(name->text), room = sizeof name->text - 1 - used;
    size = !bytes ? 0 : strnlen(bytes, size < room ? size : room);
    if (size)
        memcpy(name->text + used, bytes, size);
    name->text[used + size] = '\0';
    return size != 0;
}

bool jp_luajit_add_text(jp_luajit_name *name, const char *text) {
    return add_bytes(name, text, sizeof name->text);
}

bool jp_luajit_add_string(jp_luajit_name *name, uintptr_t address) {
    const lua_string *string = object_at(address, TYPE_STRING, sizeof *string);
    if (!string)
        return false;
    size_t size = string->length < sizeof name->text ? string->length : sizeof name->text;
    return add_bytes(name, jitprof_read(address + sizeof *string, size), size);
}

typedef struct {
    const char *at, *end;
} cursor;

/* From `address` to the end of the prototype, whose last part the debug information is. */
static cursor rest_of(prototype function, uintptr_t address) {
    enum { LARGEST = 1 << 20 };
    size_t size = function.address + function.view->size - address;
    const char *bytes = address && size < LARGEST ? jitprof_read(address, size) : NULL;
    return (cursor){bytes, bytes ? bytes + size : NULL};
}

static void skip_text(cursor *rest) {
    while (rest->at < rest->end && *rest->at++)
        continue;
}

static uint32_t take_uleb(cursor *rest) {
    uint32_t number = 0;
    for (int shift = 0; rest->at < rest->end && shift < 32; shift += 7) {
        number |= (uint32_t)(*rest->at & 0x7f) << shift;
        if (!(*rest->at++ & 0x80))
            break;
    }
    return number;
}

bool jp_luajit_add_upvalue(jp_luajit_name *name, prototype function, uint32_t number) {
    cursor rest = rest_of(function, function.view->upvalue_names);
    while (number--)
        skip_text(&rest);
    return add_bytes(name, rest.at, (size_t)(rest.end - rest.at));
}

/* Each variable has a name, or a small number if a loop made it, and then the instructions for
 * which it lives. Those that are alive take the slots in turn. */
bool jp_luajit_add_local(jp_luajit_name *name, prototype function, uint32_t index, uint32_t slot) {
    enum { FIRST_LETTER = 7 };
    cursor rest = rest_of(function, function.view->variables);
    for (uint32_t start = 0; rest.at < rest.end && *rest.at;) {
        const char *text = (uint8_t)*rest.at >= FIRST_LETTER ? rest.at : NULL;
        if (text)
            skip_text(&rest);
        else
            rest.at++;
        start += take_uleb(&rest);
        uint32_t end = start + take_uleb(&rest);
        if (start > index)
            break;
        if (index < end && slot-- == 0)
            return text && add_bytes(name, text, (size_t)(rest.end - text));
    }
    return false;
}

static lua_instruction instruction_of(prototype function, uint32_t index) {
    return instruction_at(code_of(function) + index * INSTRUCTION);
}

static bool add_constant(jp_luajit_name *name, prototype function, uint32_t number) {
    return jp_luajit_add_string(name, word_at(function.view->constants - (number + 1) * SLOT));
}

/* Adds "a.b." for the table that is in `slot` at the instruction `index`, if that has a name. */
static void add_table_prefix(jp_luajit_name *name, prototype function, uint32_t index,
                             uint32_t slot, int depth) {
    bool is_named = jp_luajit_add_local(name, function, index, slot);
    lua_instruction before = instruction_of(function, index - 1);
    if (!is_named && index > 1 && before.a == slot) {
        if (before.op == OP_TGETS && depth)
            add_table_prefix(name, function, index - 1, before.b, depth - 1);
        is_named = before.op == OP_GGET    ? add_constant(name, function, before.d)
                   : before.op == OP_UGET  ? jp_luajit_add_upvalue(name, function, before.d)
                   : before.op == OP_TGETS ? add_constant(name, function, before.c)
                                           : false;
    }
    if (is_named)
        jp_luajit_add_text(name, ".");
}

void jp_luajit_name_by_definition(prototype parent, uint32_t index, jp_luajit_name *name) {
    enum { DEEPEST_TABLE = 4 };
    uint8_t slot = instruction_of(parent, index).a;
    lua_instruction store = instruction_of(parent, index + 1);
    if (jp_luajit_add_local(name, parent, index + 1, slot))
        return;
    if (store.op == OP_GSET && store.a == slot) {
        add_constant(name, parent, store.d);
    } else if (store.op == OP_USETV && store.d == slot) {
        jp_luajit_add_upvalue(name, parent, store.a);
    } else if (store.op == OP_TSETS && store.a == slot) {
        add_table_prefix(name, parent, index, store.b, DEEPEST_TABLE);
        add_constant(name, parent, store.c);
    }
}
