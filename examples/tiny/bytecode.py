"""From source to bytecode. Tiny borrows Python's syntax, so that `ast` can parse it.

It has unsigned 64-bit numbers, `+ - * // % < ==`, assignment, `if`, `while` and `return`.
A function may call those above it. Dividing by zero is as fatal as in C.
"""

import ast
from pathlib import Path

import jitprof

OPERATORS = {
    ast.Add: "ADD",
    ast.Sub: "SUBTRACT",
    ast.Mult: "MULTIPLY",
    ast.FloorDiv: "DIVIDE",
    ast.Mod: "REMAINDER",
    ast.Lt: "LESS",
    ast.Eq: "EQUAL",
}


class Function:
    """One function's bytecode: pairs of an opcode, by its name in vm.h, and an operand."""

    def __init__(self, node: ast.FunctionDef, file: str, above: list["Function"]) -> None:
        self.name, self.file = node.name, file
        self.virtual = jitprof.virtual_function(node.name, file, node.lineno)
        self.parameter_count = len(node.args.args)
        self.variables = {parameter.arg: slot for slot, parameter in enumerate(node.args.args)}
        self.code: list[tuple[str, int]] = []
        self._callees = {(f.name, f.parameter_count): index for index, f in enumerate(above)}
        self._block(node.body)
        self.code += [("CONSTANT", 0), ("RETURN", 0)]

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        start = self._emit("LINE", node.lineno)
        match node:
            case ast.Assign([ast.Name(name)], value):
                self._expression(value)
                self._emit("STORE", self.variables.setdefault(name, len(self.variables)))
            case ast.Return(ast.expr() as value):
                self._expression(value)
                self._emit("RETURN")
            case ast.If(test, body, []) | ast.While(test, body, []):
                self._expression(test)
                skip = self._emit("JUMP_IF_ZERO")
                self._block(body)
                if isinstance(node, ast.While):
                    self._emit("JUMP", start)
                self.code[skip] = ("JUMP_IF_ZERO", len(self.code))
            case _:
                raise self._refusal(node)

    def _expression(self, node: ast.expr) -> None:
        match node:
            case ast.Constant(int(number)):
                self._emit("CONSTANT", number % 2**64)
            case ast.Name(name) if name in self.variables:
                self._emit("LOAD", self.variables[name])
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in OPERATORS:
                self._expression(a)
                self._expression(b)
                self._emit(OPERATORS[type(op)])
            case ast.Call(ast.Name(name), values, []) if (name, len(values)) in self._callees:
                for value in values:
                    self._expression(value)
                self._emit("CALL", self._callees[name, len(values)])
            case _:
                raise self._refusal(node)

    def _emit(self, op: str, operand: int = 0) -> int:
        self.code.append((op, operand))
        return len(self.code) - 1

    def _refusal(self, node: ast.stmt | ast.expr) -> SystemExit:
        return SystemExit(f"{self.file}:{node.lineno}: Tiny cannot run `{ast.unparse(node)}`")


def load(path: Path) -> list[Function]:
    program: list[Function] = []
    for node in ast.parse(path.read_text(), path).body:
        if not isinstance(node, ast.FunctionDef):
            raise SystemExit(f"{path}:{node.lineno}: expected `def`")
        program.append(Function(node, str(path), program))
    return program
