#include "arch/machine.h"

enum { WORD = 8, LOST = -1 };

static jp_value value_of(enum jp_value_kind kind, unsigned base, int64_t offset) {
    bool fits = offset > INT32_MIN && offset <= INT32_MAX;
    return fits ? (jp_value){(int32_t)offset, (uint16_t)base, (uint16_t)kind} : JP_NO_VALUE;
}

static jp_value original(unsigned number) {
    return value_of(JP_VALUE_RELATIVE, number, 0);
}

static jp_value plus(jp_value value, int64_t amount) {
    if (value.kind == JP_VALUE_RELATIVE)
        return value_of(JP_VALUE_RELATIVE, value.base, value.offset + amount);
    return amount == 0 ? value : JP_NO_VALUE;
}

static jp_value value_in(const jp_machine *machine, uint8_t number) {
    return number == JP_NO_REGISTER ? JP_NO_VALUE : machine->registers[number];
}

void jp_machine_enter(jp_machine *machine) {
    memset(machine, 0, sizeof *machine);
    for (unsigned number = JP_FP; number <= JP_SP; number++)
        machine->registers[number] = original(number);
}

void jp_machine_start(jp_machine *machine) {
    jp_machine_enter(machine);
    for (unsigned number = 0; number < JP_FP; number++)
        machine->registers[number] = original(number);
}

static int find_slot(const jp_machine *machine, jp_value address) {
    for (int i = 0; i < machine->slot_count; i++)
        if (jp_value_equals(machine->slots[i].address, address))
            return i;
    return -1;
}

static void remove_slot(jp_machine *machine, int i) {
    jp_slot *slot = &machine->slots[i], *last = &machine->slots[--machine->slot_count];
    memmove(slot, slot + 1, (size_t)(last - slot) * sizeof *slot);
    *last = (jp_slot){JP_NO_VALUE, JP_NO_VALUE};
}

static bool is_of_frame_record(unsigned number) {
    return number == JP_FP || number == JP_LR;
}

static jp_value load(const jp_machine *machine, jp_value address, uint8_t number) {
    int i = find_slot(machine, address);
    if (i >= 0)
        return machine->slots[i].value;
    bool is_untouched = address.kind == JP_VALUE_RELATIVE && !machine->slots_overflowed;
    return is_untouched && is_of_frame_record(number)
               ? value_of(JP_VALUE_LOADED, address.base, address.offset)
               : JP_NO_VALUE;
}

static void store_word(jp_machine *machine, jp_value address, uint8_t number) {
    jp_value value = value_in(machine, number);
    bool is_tracked = is_of_frame_record(number) || jp_value_equals(value, original(JP_FP)) ||
                      jp_value_equals(value, original(JP_LR));
    if (!is_tracked || address.kind != JP_VALUE_RELATIVE)
        return;
    int i = find_slot(machine, address);
    if (i < 0 && machine->slot_count == JP_COUNT(machine->slots))
        machine->slots_overflowed = true;
    else
        machine->slots[i < 0 ? machine->slot_count++ : i] = (jp_slot){address, value};
}

static void store(jp_machine *machine, const jp_instruction *in, jp_value address) {
    for (jp_slot *slot = machine->slots; slot < machine->slots + machine->slot_count; slot++) {
        int64_t distance = (int64_t)slot->address.offset - address.offset;
        if (jp_value_is_relative_to(address, slot->address.base) && distance > -WORD &&
            distance < in->size)
            slot->value = JP_NO_VALUE;
    }
    store_word(machine, address, in->words[0]);
    store_word(machine, plus(address, WORD), in->words[1]);
}

static jp_value result_of(const jp_machine *machine, const jp_instruction *in) {
    jp_value source = value_in(machine, in->source), other = value_in(machine, in->other);
    jp_value before = value_in(machine, in->destination);
    switch (in->operation) {
    case JP_OP_COPY:
        return plus(source, in->number);
    case JP_OP_ADD:
        return other.kind == JP_VALUE_CONSTANT ? plus(source, other.offset * in->number)
                                               : JP_NO_VALUE;
    case JP_OP_CONSTANT:
        return value_of(JP_VALUE_CONSTANT, 0, in->number);
    case JP_OP_INSERT:
        if (before.kind != JP_VALUE_CONSTANT || before.offset < 0 || in->size > 16)
            return JP_NO_VALUE;
        return value_of(JP_VALUE_CONSTANT, 0,
                        (before.offset & ~((int64_t)0xffff << in->size)) | in->number << in->size);
    default:
        return JP_NO_VALUE;
    }
}

/* A signal may overwrite whatever lies below sp. */
static bool is_below_sp(const jp_machine *machine, jp_value address) {
    jp_value sp = machine->registers[JP_SP];
    return jp_value_is_relative_to(sp, address.base) && address.offset < sp.offset;
}

void jp_machine_step(jp_machine *machine, const jp_instruction *in) {
    jp_value result = result_of(machine, in), base = value_in(machine, in->source), loaded[2];
    jp_value address = in->operation >= JP_OP_LOAD ? plus(base, in->number) : JP_NO_VALUE;
    if (in->operation == JP_OP_STORE)
        store(machine, in, address);
    for (int i = 0; i < 2 && in->operation == JP_OP_LOAD; i++)
        loaded[i] = load(machine, plus(address, i * WORD), in->words[i]);

    for (uint32_t left = in->writes; left; left ^= 1u << jp_highest_bit(left))
        machine->registers[jp_highest_bit(left)] = JP_NO_VALUE;
    if (in->destination != JP_NO_REGISTER)
        machine->registers[in->destination] = result;
    if (in->write_back)
        machine->registers[in->source] = plus(base, in->write_back);
    for (int i = 0; i < 2 && in->operation == JP_OP_LOAD; i++)
        if (in->words[i] != JP_NO_REGISTER)
            machine->registers[in->words[i]] = loaded[i];

    for (int i = machine->slot_count - 1; i >= 0 && jp_decode_writes(in, JP_SP); i--)
        if (is_below_sp(machine, machine->slots[i].address))
            remove_slot(machine, i);
}

void jp_machine_branch(jp_machine *machine, const jp_instruction *branch, bool taken) {
    if (!taken && branch->operation == JP_OP_JUMP_UNLESS_SP)
        machine->registers[JP_SP] = value_in(machine, branch->source);
}

bool jp_machine_join(jp_machine *machine, const jp_machine *other) {
    bool has_changed = other->slots_overflowed > machine->slots_overflowed;
    machine->slots_overflowed |= other->slots_overflowed;
    for (unsigned number = 0; number <= JP_SP; number++)
        has_changed |= jp_value_join(&machine->registers[number], other->registers[number]);
    for (int i = machine->slot_count - 1; i >= 0; i--) {
        int match = find_slot(other, machine->slots[i].address);
        if (match < 0 || !jp_value_equals(machine->slots[i].value, other->slots[match].value)) {
            remove_slot(machine, i);
            has_changed = true;
        }
    }
    return has_changed;
}

/* A slot comes first: it outlasts calls, also on paths that the analysis has not seen. */
int32_t jp_machine_saved_at(const jp_machine *machine, unsigned number) {
    for (const jp_slot *slot = machine->slots; slot < machine->slots + machine->slot_count; slot++)
        if (jp_value_equals(slot->value, original(number)) &&
            jp_value_is_relative_to(slot->address, JP_SP) && slot->address.offset <= -WORD &&
            !is_below_sp(machine, slot->address))
            return -slot->address.offset;
    return jp_value_equals(machine->registers[number], original(number)) ? 0 : LOST;
}

bool jp_machine_has_frame_record(const jp_machine *machine) {
    jp_value fp = machine->registers[JP_FP];
    return jp_value_is_relative_to(fp, JP_SP) && fp.offset <= -2 * WORD &&
           jp_machine_saved_at(machine, JP_FP) == -fp.offset &&
           jp_machine_saved_at(machine, JP_LR) == -fp.offset - WORD;
}

static jp_rule rule_of(unsigned base, int32_t stack_offset, int64_t saved_fp, int64_t saved_lr) {
    if (stack_offset < 0 || saved_lr < 0 || saved_lr > INT16_MAX)
        return JP_NO_RULE;
    return (jp_rule){.kind = JP_RULE_OFFSET,
                     .base = (uint8_t)base,
                     .stack_offset = stack_offset,
                     .saved_fp =
                         saved_fp < 0 || saved_fp > INT32_MAX ? JP_FP_LOST : (int32_t)saved_fp,
                     .saved_lr = (int16_t)saved_lr};
}

/* Where there is a frame record, sp may have moved on a path that the analysis has not seen. */
jp_rule jp_machine_rule_now(const jp_machine *machine) {
    int base = jp_machine_has_frame_record(machine) ? JP_FP : JP_SP;
    while (base >= 0 && !jp_value_is_relative_to(machine->registers[base], JP_SP))
        base--;
    if (base < 0 || base == JP_LR)
        return JP_NO_RULE;
    return rule_of((unsigned)base, -machine->registers[base].offset,
                   jp_machine_saved_at(machine, JP_FP), jp_machine_saved_at(machine, JP_LR));
}

/* Where the register's value was at the start, as jp_machine_saved_at tells it. */
static int64_t restored_from(const jp_machine *machine, unsigned number) {
    jp_value value = machine->registers[number], sp = machine->registers[JP_SP];
    if (jp_value_equals(value, original(number)))
        return 0;
    int64_t depth = (int64_t)sp.offset - value.offset;
    bool is_in_frame = depth >= WORD && (sp.base != JP_SP || value.offset >= 0);
    return value.kind == JP_VALUE_LOADED && value.base == sp.base && is_in_frame ? depth : LOST;
}

jp_rule jp_machine_rule_at_start(const jp_machine *machine) {
    jp_value sp = machine->registers[JP_SP];
    if (sp.kind != JP_VALUE_RELATIVE || sp.base == JP_LR ||
        (sp.base == JP_SP && sp.offset % JP_STACK_ALIGNMENT))
        return JP_NO_RULE;
    return rule_of(sp.base, sp.offset, restored_from(machine, JP_FP),
                   restored_from(machine, JP_LR));
}
