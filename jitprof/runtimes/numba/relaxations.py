"""Edits to Numba's LLVM IR that imitate an option or a rewrite, to see what LLVM would then do."""

import re
from collections.abc import Iterator, Sequence

from jitprof.runtimes.table import IrEdit

_VALUE = r'%"[^"]*"'
_DEFINITION = re.compile(rf"\s+({_VALUE}) = (.*?)(?:, !.*)?")
_FLOAT_OPERATION = re.compile(r"(fadd|fsub|fmul|fcmp) (?!fast)")
_SELECT = re.compile(rf"select\s+i1 ({_VALUE}), i64 ({_VALUE}), i64 ({_VALUE})")
_UNLIKELY = re.compile(rf'\s+br i1 ({_VALUE}), label %"([^"]*)", .*!prof ')
_IS_ZERO = re.compile(r"[fi]cmp .*eq .*,\s+(0|0x0|0\.0+(e\+00)?)")
_REFERENCE_COUNT = re.compile(r'\s+call void @"NRT_(in|de)cref".*')


def edits_of(lines: Sequence[str]) -> Iterator[IrEdit]:
    """Those for one module. Each relaxation is named after the cause that it removes."""
    definitions: dict[str, str] = {}
    unlikely: dict[str, tuple[int, str]] = {}
    block = ""
    for index, line in enumerate(lines):
        if line.startswith("define"):
            definitions, unlikely = {}, {}
        elif line.endswith(":"):
            block = line[:-1].strip('"')
        elif _REFERENCE_COUNT.fullmatch(line):  # Numba prunes these, with passes of its own
            yield IrEdit("", index, line, "")
        elif found := _UNLIKELY.match(line):
            unlikely[found[2]] = index, found[1]
        elif line.startswith("  ret i32 1") and block in unlikely:
            branch, condition = unlikely[block]
            test = definitions.get(condition, "")
            if _IS_ZERO.fullmatch(test):
                yield IrEdit("division_check", branch, condition, "false")
            elif test.startswith("icmp") and _is_index_check(test, definitions):
                yield IrEdit("bounds_check", branch, condition, "false")
        elif found := _DEFINITION.fullmatch(line):
            name, operation = found.groups()
            definitions[name] = operation
            yield from _operation_edits(index, operation, definitions)


def _operation_edits(index: int, operation: str, definitions: dict[str, str]) -> Iterator[IrEdit]:
    if found := _FLOAT_OPERATION.match(operation):
        old = f"= {found[1]} "
        if found[1] != "fcmp":
            yield IrEdit("reduction_order", index, old, f"{old}reassoc ")
        yield IrEdit("nan_order", index, old, f"{old}nnan nsz ")
    elif found := _SELECT.fullmatch(operation):
        condition, wrapped, plain = found.groups()
        is_negative = definitions.get(condition) == f"icmp slt i64 {plain}, 0"
        if is_negative and definitions.get(wrapped, "").startswith(f"add i64 {plain}, "):
            yield IrEdit("wraparound", index, f"i1 {condition}", "i1 false")


def _is_index_check(test: str, definitions: dict[str, str]) -> bool:
    """Numba tests an index against its axis, and at once against zero."""
    index = test.partition(" i64 ")[2].partition(", ")[0]
    return any(each.startswith(f"icmp sge i64 {index}, ") for each in definitions.values())
