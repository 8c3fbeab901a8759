#include "arch/machine.h"

#include <string.h>

enum {
    WORD = 8,
    /* Offsets stay below this, so that sums of two never overflow. */
    OFFSET_LIMIT = 1 << 30,
    /* Compilers probe only frames of a page or more. */
    SMALLEST_PROBED_FRAME = 4096,
};

static const jp_value INITIAL_FP = {.kind = JP_VALUE_RELATIVE, .base = JP_RBP};

static bool is_in_range(int64_t offset) {
    return offset > -OFFSET_LIMIT && offset < OFFSET_LIMIT;
}

static bool is_on_stack(jp_value value) {
    return jp_value_is_relative_to(value, JP_RSP);
}

static jp_value constant(int64_t number) {
    if (!is_in_range(number))
        return (jp_value){.kind = JP_VALUE_LARGE_CONSTANT};
    return (jp_value){.kind = JP_VALUE_CONSTANT, .offset = (int32_t)number};
}

static jp_value plus(jp_value value, int64_t number) {
    if (number == 0)
        return value;
    if (value.kind != JP_VALUE_RELATIVE || !is_in_range(value.offset + number))
        return JP_NO_VALUE;
    value.offset += (int32_t)number;
    return value;
}

static jp_slot *find_slot(jp_machine *machine, jp_value address) {
    for (unsigned i = 0; i < machine->slot_count; i++)
        if (jp_value_equals(machine->slots[i].address, address))
            return &machine->slots[i];
    return NULL;
}

static void store(jp_machine *machine, uint8_t base, int64_t displacement, uint8_t source) {
    jp_value address = plus(machine->registers[base], displacement);
    if (address.kind != JP_VALUE_RELATIVE || (base != JP_RSP && address.base != JP_RSP))
        return;
    jp_value value = source == JP_NO_REGISTER ? JP_NO_VALUE : machine->registers[source];
    jp_slot *slot = find_slot(machine, address);
    if (slot)
        slot->value = value;
    else if (source != JP_RBP && !jp_value_equals(value, INITIAL_FP))
        return;
    else if (machine->slot_count < JP_MACHINE_SLOTS)
        machine->slots[machine->slot_count++] = (jp_slot){address, value};
    else
        machine->slots_overflowed = true;
}

/* Addresses with different bases may be the same word. */
static bool may_hold_initial_fp(const jp_machine *machine, jp_value address) {
    for (unsigned i = 0; i < machine->slot_count; i++) {
        const jp_slot *slot = &machine->slots[i];
        if (slot->address.base != address.base && jp_value_equals(slot->value, INITIAL_FP))
            return true;
    }
    return machine->slots_overflowed;
}

static jp_value load(jp_machine *machine, jp_value address, uint8_t destination) {
    if (address.kind != JP_VALUE_RELATIVE)
        return JP_NO_VALUE;
    const jp_slot *slot = find_slot(machine, address);
    if (slot)
        return slot->value;
    if (destination != JP_RBP || may_hold_initial_fp(machine, address))
        return JP_NO_VALUE;
    address.kind = JP_VALUE_LOADED;
    return address;
}

static void push(jp_machine *machine, uint8_t source) {
    store(machine, JP_RSP, -WORD, source);
    machine->registers[JP_RSP] = plus(machine->registers[JP_RSP], -WORD);
}

static void pop(jp_machine *machine, uint8_t destination) {
    jp_value top = machine->registers[JP_RSP];
    jp_value value = load(machine, top, destination);
    store(machine, JP_RSP, 0, JP_NO_REGISTER);
    machine->registers[JP_RSP] = plus(top, WORD);
    if (destination != JP_NO_REGISTER)
        machine->registers[destination] = value;
}

static void forget(jp_machine *machine, unsigned registers) {
    for (unsigned i = 0; registers >> i; i++)
        if (registers >> i & 1)
            machine->registers[i] = JP_NO_VALUE;
}

static void call(jp_machine *machine, bool is_probe) {
    unsigned kept = JP_CALLEE_SAVED | 1u << JP_RSP;
    jp_value size = machine->registers[JP_RAX];
    if (is_probe && size.kind == JP_VALUE_CONSTANT && size.offset >= SMALLEST_PROBED_FRAME)
        kept |= 1u << JP_RAX;
    forget(machine, ~kept & ((1u << JP_GENERAL_REGISTERS) - 1));
}

void jp_machine_start(jp_machine *machine) {
    memset(machine, 0, sizeof *machine);
    for (unsigned i = 0; i < JP_GENERAL_REGISTERS; i++)
        machine->registers[i] = (jp_value){.kind = JP_VALUE_RELATIVE, .base = (uint16_t)i};
}

void jp_machine_enter(jp_machine *machine) {
    jp_machine_start(machine);
}

void jp_machine_step(jp_machine *machine, const jp_instruction *in) {
    jp_value *registers = machine->registers;
    switch (in->operation) {
    case JP_OP_SET:
        registers[in->destination] = constant(in->number);
        break;
    case JP_OP_COPY:
        registers[in->destination] = plus(registers[in->source], in->number);
        break;
    case JP_OP_ADD:
    case JP_OP_SUBTRACT: {
        jp_value amount = registers[in->source];
        int64_t change = in->operation == JP_OP_ADD ? amount.offset : -amount.offset;
        registers[in->destination] = amount.kind == JP_VALUE_CONSTANT && in->destination == JP_RSP
                                         ? plus(registers[JP_RSP], change)
                                         : JP_NO_VALUE;
        break;
    }
    case JP_OP_LOAD:
        registers[in->destination] =
            load(machine, plus(registers[in->source], in->number), in->destination);
        break;
    case JP_OP_STORE:
        store(machine, in->destination, in->number, in->source);
        break;
    case JP_OP_PUSH:
        push(machine, in->source);
        break;
    case JP_OP_POP:
        pop(machine, in->destination);
        break;
    case JP_OP_LEAVE:
        registers[JP_RSP] = registers[JP_RBP];
        pop(machine, JP_RBP);
        break;
    default:
        forget(machine, in->writes);
        if (in->flow == JP_FLOW_CALL)
            call(machine, in->operation == JP_OP_PROBE);
    }
}

void jp_machine_branch(jp_machine *machine, const jp_instruction *branch, bool taken) {
    if (branch->operation == (taken ? JP_OP_JUMP_IF_SP : JP_OP_JUMP_UNLESS_SP))
        machine->registers[JP_RSP] = machine->registers[branch->source];
}

bool jp_machine_join(jp_machine *machine, const jp_machine *other) {
    bool changed = other->slots_overflowed && !machine->slots_overflowed;
    machine->slots_overflowed |= other->slots_overflowed;
    for (unsigned i = 0; i < JP_GENERAL_REGISTERS; i++)
        changed |= jp_value_join(&machine->registers[i], other->registers[i]);
    for (uint16_t i = 0; i < machine->slot_count; i++) {
        if (i >= other->slot_count ||
            !jp_value_equals(machine->slots[i].address, other->slots[i].address)) {
            machine->slot_count = i;
            return true;
        }
        changed |= jp_value_join(&machine->slots[i].value, other->slots[i].value);
    }
    return changed;
}

/* A saved copy is preferred to the register, which a path outside the analysis may have changed. */
int32_t jp_machine_saved_fp(const jp_machine *machine) {
    jp_value sp = machine->registers[JP_RSP];
    bool intact = jp_value_equals(machine->registers[JP_RBP], INITIAL_FP);
    int32_t red_zone = intact ? 0 : JP_RED_ZONE;
    for (unsigned i = 0; i < machine->slot_count; i++) {
        jp_value address = machine->slots[i].address;
        if (jp_value_equals(machine->slots[i].value, INITIAL_FP) && is_on_stack(address) &&
            address.offset < 0 && (!is_on_stack(sp) || address.offset >= sp.offset - red_zone))
            return JP_RETURN_ADDRESS_DEPTH - address.offset;
    }
    return intact ? JP_FP_UNCHANGED : JP_FP_LOST;
}

jp_rule jp_machine_rule_now(const jp_machine *machine) {
    /* The unwinder is likeliest to know the first of these. */
    static const uint8_t BASES[JP_GENERAL_REGISTERS] = {
        JP_RSP, JP_RBP, JP_RBX, JP_R12, JP_R13, JP_R14, JP_R15, JP_R11,
        JP_R10, JP_RAX, JP_RCX, JP_RDX, JP_RSI, JP_RDI, JP_R8,  JP_R9,
    };
    const jp_value *registers = machine->registers;
    if (is_on_stack(registers[JP_RSP]) && registers[JP_RSP].offset > 0)
        return JP_NO_RULE; /* the return address has been popped */
    jp_rule rule = {.kind = JP_RULE_OFFSET, .saved_fp = jp_machine_saved_fp(machine)};
    /* A frame pointer holds even if a path outside the analysis has moved rsp. */
    bool has_frame_pointer = is_on_stack(registers[JP_RBP]) && registers[JP_RBP].offset == -WORD &&
                             rule.saved_fp == JP_RETURN_ADDRESS_DEPTH + WORD;
    for (unsigned i = has_frame_pointer ? 1 : 0; i < JP_GENERAL_REGISTERS; i++) {
        if (is_on_stack(registers[BASES[i]])) {
            rule.base = BASES[i];
            rule.stack_offset = JP_RETURN_ADDRESS_DEPTH - registers[BASES[i]].offset;
            return rule;
        }
    }
    return JP_NO_RULE;
}

jp_rule jp_machine_rule_at_start(const jp_machine *machine, const jp_instruction *exit) {
    jp_value caller_sp = plus(machine->registers[JP_RSP], exit->number + JP_RETURN_ADDRESS_DEPTH);
    if (caller_sp.kind != JP_VALUE_RELATIVE ||
        (caller_sp.base == JP_RSP && caller_sp.offset < JP_RETURN_ADDRESS_DEPTH))
        return JP_NO_RULE;
    jp_rule rule = {
        .kind = JP_RULE_OFFSET,
        .base = (uint8_t)caller_sp.base,
        .stack_offset = caller_sp.offset,
        .saved_fp = JP_FP_LOST,
    };
    jp_value fp = machine->registers[JP_RBP];
    if (jp_value_equals(fp, INITIAL_FP))
        rule.saved_fp = JP_FP_UNCHANGED;
    else if (fp.kind == JP_VALUE_LOADED && fp.base == caller_sp.base &&
             caller_sp.offset - fp.offset > JP_RETURN_ADDRESS_DEPTH)
        rule.saved_fp = caller_sp.offset - fp.offset;
    return rule;
}
