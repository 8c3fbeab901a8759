"""From bytecode to LLVM IR, with every call inlined.

A site is a chain of guest functions, outermost first, each with its line. Every instruction carries
the number of its site as its debug line, which LLVM keeps track of through all its optimisations.
"""

from bytecode import Function
from llvmlite import ir

import jitprof

Site = list[tuple[jitprof.VirtualFunction, int]]

WORD = ir.IntType(64)
ARITHMETIC = {
    "ADD": "add",
    "SUBTRACT": "sub",
    "MULTIPLY": "mul",
    "DIVIDE": "udiv",
    "REMAINDER": "urem",
}
COMPARISONS = {"LESS": "<", "EQUAL": "=="}


class Translation:
    """A module with one function, which takes the address of its arguments."""

    def __init__(self, function: Function, program: list[Function], symbol: str) -> None:
        self.module = ir.Module()
        # LLVM gives line 0 to code that belongs to no one site.
        self.sites: list[Site] = [[(function.virtual, 0)]]
        self._program = program
        entry = ir.Function(self.module, ir.FunctionType(WORD, [WORD.as_pointer()]), symbol)
        self._scope = _keep_debug_lines(entry)
        self._build = build = ir.IRBuilder(entry.append_basic_block())
        slots = [build.gep(entry.args[0], [WORD(i)]) for i in range(function.parameter_count)]
        build.ret(self._inline(function, [build.load(slot) for slot in slots], callers=[]))

    def _inline(self, function: Function, arguments: list[ir.Value], callers: Site) -> ir.Value:
        build = self._build
        with build.goto_entry_block():
            result, *variables = (build.alloca(WORD) for _ in range(1 + len(function.variables)))
        for slot, variable in enumerate(variables):
            build.store(arguments[slot] if slot < len(arguments) else WORD(0), variable)

        *blocks, done = (build.append_basic_block() for _ in range(len(function.code) + 1))
        stack: list[ir.Value] = []
        site = callers
        for block, (op, operand) in zip(blocks, function.code, strict=True):
            if not build.block.is_terminated:
                build.branch(block)
            build.position_at_end(block)
            match op:
                case "LINE":
                    site = [*callers, (function.virtual, operand)]
                    self._enter(site)
                case "CONSTANT":
                    stack.append(WORD(operand))
                case "LOAD":
                    stack.append(build.load(variables[operand]))
                case "STORE":
                    build.store(stack.pop(), variables[operand])
                case "JUMP":
                    build.branch(blocks[operand])
                case "JUMP_IF_ZERO":
                    with build.if_then(build.icmp_unsigned("==", stack.pop(), WORD(0))):
                        build.branch(blocks[operand])
                case "CALL":
                    callee = self._program[operand]
                    first = len(stack) - callee.parameter_count
                    stack[first:] = [self._inline(callee, stack[first:], site)]
                    self._enter(site)
                case "RETURN":
                    build.store(stack.pop(), result)
                    build.branch(done)
                case _ if op in COMPARISONS:
                    truth = build.icmp_unsigned(COMPARISONS[op], *stack[-2:])
                    stack[-2:] = [build.zext(truth, WORD)]
                case _:
                    stack[-2:] = [getattr(build, ARITHMETIC[op])(*stack[-2:])]
        build.position_at_end(done)
        return build.load(result)

    def _enter(self, site: Site) -> None:
        location = {"line": len(self.sites), "scope": self._scope}
        self._build.debug_metadata = self.module.add_debug_info("DILocation", location)
        self.sites.append(site)


def _keep_debug_lines(entry: ir.Function) -> ir.DIValue:
    """Add the least debug information for which LLVM writes a line table, and return its scope."""
    module, add = entry.module, entry.module.add_debug_info
    file = add("DIFile", {"filename": "sites", "directory": ""})
    language, kind = ir.DIToken("DW_LANG_C"), ir.DIToken("LineTablesOnly")
    unit = add("DICompileUnit", {"file": file, "language": language, "emissionKind": kind}, True)
    signature = add("DISubroutineType", {"types": module.add_metadata([])})
    scope = add("DISubprogram", {"file": file, "unit": unit, "type": signature}, True)
    entry.set_metadata("dbg", scope)
    module.add_named_metadata("llvm.dbg.cu", unit)
    word = ir.IntType(32)
    module.add_named_metadata("llvm.module.flags", [word(2), "Debug Info Version", word(3)])
    return scope
