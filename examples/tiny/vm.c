/* The first tier: a bytecode interpreter, which hands hot functions to the compiler. */
#include <jitprof.h>

#include "vm.h"

static word calculate(opcode op, word left, word right) {
    switch (op) {
    case ADD:
        return left + right;
    case SUBTRACT:
        return left - right;
    case MULTIPLY:
        return left * right;
    case DIVIDE:
        return left / right;
    case REMAINDER:
        return left % right;
    case LESS:
        return left < right;
    default:
        return left == right;
    }
}

static word interpret(machine *vm, const function *self, const word *arguments) {
    word variables[self->variable_count + self->stack_size];
    word *top = variables + self->variable_count;
    for (size_t i = 0; i < self->variable_count; i++)
        variables[i] = i < self->parameter_count ? arguments[i] : 0;

    jitprof_push(self->id);
    for (const instruction *next = self->code;;) {
        instruction now = *next++;
        switch (now.op) {
        case LINE:
            jitprof_set_line((int)now.operand);
            break;
        case RETURN:
            jitprof_pop();
            return top[-1];
        case CONSTANT:
            *top++ = now.operand;
            break;
        case LOAD:
            *top++ = variables[now.operand];
            break;
        case STORE:
            variables[now.operand] = *--top;
            break;
        case JUMP:
            next = self->code + now.operand;
            break;
        case JUMP_IF_ZERO:
            if (*--top == 0)
                next = self->code + now.operand;
            break;
        case CALL:
            top -= vm->functions[now.operand].parameter_count;
            *top = call(vm, now.operand, top);
            top++;
            break;
        default:
            top--;
            top[-1] = calculate(now.op, top[-1], top[0]);
        }
    }
}

word call(machine *vm, size_t index, const word *arguments) {
    function *callee = &vm->functions[index];
    if (callee->calls++ == vm->hot_calls)
        callee->compiled = vm->compile(index);

    jitprof_state before =
        jitprof_set_state(callee->compiled ? JITPROF_STATE_JIT : JITPROF_STATE_INTERPRETER);
    word result = callee->compiled ? callee->compiled(arguments) : interpret(vm, callee, arguments);
    jitprof_set_state(before);
    return result;
}
