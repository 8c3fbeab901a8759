/* Naming a function whose definition was not seen, by where it is stored. A call site would not do:
 * after a tail call it names another function. This runs once for each function, within a budget.
 */
#include "runtimes/luajit/vm.h"

enum { BUDGET = 4096, MOST_FRAMES = 16 };

typedef struct {
    uintptr_t code;
    bool looks_into_tables; /* in the second round: a plain name is better than a field's */
    int budget;
    uintptr_t key; /* of the field that holds the function, if one does */
} search;

static bool holds(search *search, uint64_t value);

/* The key of the field that holds the function, or 0. */
static uintptr_t field_that_holds(search *search, uintptr_t address) {
    const lua_table *table = object_at(address, TYPE_TABLE, sizeof *table);
    for (uint64_t i = 0; table && i <= table->node_mask && search->budget > 0; i++) {
        lua_node node;
        if (!copy_from(table->nodes + i * sizeof node, &node, sizeof node))
            break;
        if (holds(search, node.value) && address_in(node.key, TYPE_STRING))
            return address_in(node.key, TYPE_STRING);
    }
    return 0;
}

static bool holds(search *search, uint64_t value) {
    search->budget--;
    if (search->looks_into_tables) {
        search->looks_into_tables = false;
        search->key = field_that_holds(search, address_in(value, TYPE_TABLE));
        search->looks_into_tables = true;
        return search->key != 0;
    }
    const lua_function *function = function_in(value);
    return function && function->code == search->code;
}

static bool find_upvalue(search *search, uint64_t value, jp_luajit_name *name) {
    const lua_function *function = function_in(value);
    prototype code = prototype_of(function);
    uintptr_t upvalues = address_in(value, TYPE_FUNCTION) + sizeof *function;
    for (uint32_t i = 0; code.view && i < function->upvalue_count; i++) {
        const lua_upvalue *upvalue =
            object_at(word_at(upvalues + i * SLOT), TYPE_UPVALUE, sizeof *upvalue);
        if (upvalue && holds(search, word_at(upvalue->value)) &&
            jp_luajit_add_upvalue(name, code, i))
            return true;
    }
    return false;
}

/* Functions on the stack may have it as an upvalue. Other slots than frames' do no harm. */
static bool find_on_stack(search *search, const jp_luajit_scope *scope, jp_luajit_name *name) {
    enum { MOST_SLOTS = 512 };
    for (uintptr_t slot = scope->base - 2 * SLOT;
         slot > scope->thread->stack && scope->base - slot < MOST_SLOTS * SLOT; slot -= SLOT)
        if (search->budget > 0 && find_upvalue(search, word_at(slot), name))
            return true;
    return false;
}

/* The local variables of the callers, as far as plain calls lead. */
static bool find_local(search *search, uintptr_t base, jp_luajit_name *name) {
    for (int frames = 0; frames < MOST_FRAMES; frames++) {
        uintptr_t pc = word_at(base - SLOT);
        if (!pc || pc % INSTRUCTION) {
            base -= pc & ~(uintptr_t)LINK_KIND;
            continue;
        }
        uint32_t used = instruction_at(pc - INSTRUCTION).a;
        base -= (used + 2) * SLOT;
        prototype caller = prototype_of(function_in(word_at(base - 2 * SLOT)));
        if (!holds_pc(caller, pc))
            break;
        uint32_t index = (uint32_t)((pc - code_of(caller)) / INSTRUCTION - 1);
        for (uint32_t slot = 0; slot < used; slot++)
            if (holds(search, word_at(base + slot * SLOT)) &&
                jp_luajit_add_local(name, caller, index, slot))
                return true;
    }
    return false;
}

void jp_luajit_name_by_variable(prototype function, const jp_luajit_scope *scope,
                                jp_luajit_name *name) {
    for (int round = 0; round < 2; round++) {
        search search = {code_of(function), .looks_into_tables = round, .budget = BUDGET};
        bool is_found =
            jp_luajit_add_string(name, field_that_holds(&search, scope->thread->globals));
        search.budget = BUDGET;
        if (is_found || find_on_stack(&search, scope, name) ||
            find_local(&search, scope->base, name)) {
            if (search.key && jp_luajit_add_text(name, "."))
                jp_luajit_add_string(name, search.key);
            return;
        }
    }
}
