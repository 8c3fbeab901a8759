"""Naming calls through a register. LLVM's large code model makes every call that way."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from jitprof.machine.graph import control_flow
from jitprof.machine.instruction import Flow, Instruction
from jitprof.machine.names import readable

Held = dict[str, str]
"""By register, the symbol whose address it holds on every path."""
_Step = Callable[[Instruction, Held], Held]

_NEVER_RETURN = ("Py_FatalError", "abort", "__stack_chk_fail", "__assert_fail", "_Unwind_Resume")


def with_callees(instructions: list[Instruction], held_after: _Step) -> list[Instruction]:
    """Fills in `callee` where a register holds the same symbol on every path to a call."""
    named = _name_calls(instructions, held_after)
    # What follows a call that never returns is another path, which may now be known better.
    has_new_ends = any(new.flow != old.flow for new, old in zip(named, instructions, strict=True))
    return _name_calls(named, held_after) if has_new_ends else named


def _name_calls(instructions: Sequence[Instruction], held_after: _Step) -> list[Instruction]:
    graph = control_flow(instructions)
    at_entry: dict[int, Held] = {0: {}} if graph.blocks else {}
    waiting = list(at_entry)
    at_any_entry: Held | None = None
    while waiting:
        number = waiting.pop()
        held = at_entry[number]
        for index in graph.blocks[number]:
            held = held_after(instructions[index], held)
        successors: Sequence[int] = graph.successors[number]
        if instructions[index].flow is Flow.COMPUTED_JUMP:  # it may lead anywhere
            common = _common(at_any_entry, held)
            successors = range(len(graph.blocks)) if common != at_any_entry else ()
            at_any_entry = held = common
        for successor in successors:
            common = _common(at_entry.get(successor), held)
            if common != at_entry.get(successor):
                at_entry[successor] = common
                waiting.append(successor)
    named = []
    for number, block in enumerate(graph.blocks):
        held = at_entry.get(number, {})
        for index in block:
            named.append(_with_callee(instructions[index], held))
            held = held_after(instructions[index], held)
    return named


def _common(known: Held | None, other: Held) -> Held:
    return other if known is None else dict(known.items() & other.items())


def _with_callee(instruction: Instruction, held: Held) -> Instruction:
    flow = instruction.flow
    if flow in (Flow.CALL, Flow.COMPUTED_JUMP) and (callee := held.get(instruction.operands)):
        flow = Flow.CALL if flow is Flow.CALL else Flow.LEAVE
        instruction = replace(instruction, flow=flow, callee=callee, comment=readable(callee))
    if flow is Flow.CALL and instruction.callee in _NEVER_RETURN:
        return replace(instruction, flow=Flow.LEAVE)
    return instruction
