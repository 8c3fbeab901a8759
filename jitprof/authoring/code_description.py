"""An author's description of code, as a `jitprof_code`.

A value of the wrong type raises `UsageError` here. The core checks that the values are consistent.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

from jitprof._native import ffi, lib
from jitprof.authoring.unwind.rules import FRAME_POINTER, Cfi, OffsetHook, Rule, RuleSource
from jitprof.authoring.virtual import VirtualFunction
from jitprof.base.labels import Label
from jitprof.core.native_calls import c_string, check, integer, line_number, word
from jitprof.errors import UsageError

Lines: TypeAlias = Iterable[tuple[int, int | None]] | None
Inlined: TypeAlias = Iterable[tuple[int, int, Iterable[tuple[VirtualFunction, int | None]]]] | None

Fields: TypeAlias = dict[str, Any]
"""Fields of a `jitprof_code`, and under `_OWNED` the memory that they point to indirectly."""

_Result = TypeVar("_Result")
_OWNED = "owned"
_BASES = {"sp": lib.JITPROF_SP, "fp": lib.JITPROF_FP}


class Description(NamedTuple):
    """The parts of a `jitprof_code`, kept apart so that an update can replace some."""

    address: int
    size: int
    label: Label
    rules: Fields
    lines: Fields
    inlined: Fields

    def call(self, function: Callable[[Any], _Result], verb: str) -> _Result:
        """Pass a `jitprof_code *` to a function of the core. A failure is "cannot `verb` NAME"."""
        fields = self.rules | self.lines | self.inlined
        fields.pop(_OWNED, None)
        fields["address"] = ffi.cast("void *", word(self.address, "the address"))
        fields["size"] = word(self.size, "the size")
        fields["name"], fields["file"] = c_string(self.label.name), c_string(self.label.file)
        fields["first_line"] = self.label.first_line or 0
        result = function(ffi.new("jitprof_code *", fields))
        return check(result, f"cannot {verb} {self.label.name!r}")


def rule_fields(stack: RuleSource) -> Fields:
    """The fields for the `stack` of `register_code`."""
    if stack is None:
        return {}
    if stack is FRAME_POINTER:
        return {"frame_pointer": True}
    if isinstance(stack, Cfi):
        return _cfi_fields(stack.data)
    if isinstance(stack, OffsetHook):
        return _hook_fields(stack)
    if isinstance(stack, int) or (hasattr(stack, "__index__") and not hasattr(stack, "__len__")):
        return {"stack_offset": integer(stack, "the stack offset", least=8)}
    if isinstance(stack, str | bytes) or not isinstance(stack, Iterable):
        raise UsageError(
            "stack must be None, an offset, a table, FRAME_POINTER, a Cfi or an OffsetHook, "
            f"not {stack!r}"
        )
    rules = [_rule(row) for row in stack]
    return {"rules": ffi.new("jitprof_rule[]", rules), "rule_count": len(rules)}


def line_fields(lines: Lines) -> Fields:
    """The fields for its `lines`."""
    rows = [
        (_code_offset(offset), line_number(line))
        for offset, line in _rows(lines, "lines", "code_offset", "line")
    ]
    return {"lines": ffi.new("jitprof_line[]", rows), "line_count": len(rows)} if rows else {}


def inline_fields(inlined: Inlined) -> Fields:
    """The fields for its `inlined`."""
    ranges = []
    for start, end, chain in _rows(inlined, "inlined", "start_offset", "end_offset", "calls"):
        calls = [
            (_function_id(function), line_number(line))
            for function, line in _rows(chain, "a chain of calls", "function", "line")
        ]
        array = ffi.new("jitprof_call[]", calls)
        ranges.append((_code_offset(start), _code_offset(end), array, len(calls)))
    if not ranges:
        return {}
    array = ffi.new("jitprof_inlined[]", ranges)
    return {"inlined": array, "inlined_count": len(ranges), _OWNED: ranges}


def _rows(table: object, what: str, *columns: str) -> Iterator[tuple[Any, ...]]:
    shape = f"({', '.join(columns)})"
    if table is not None and (isinstance(table, str | bytes) or not isinstance(table, Iterable)):
        raise UsageError(f"{what} must be a list of {shape}, not {table!r}")
    for row in () if table is None else table:
        cells = tuple(row) if isinstance(row, Iterable) else ()
        if len(cells) != len(columns):
            raise UsageError(f"in {what}, a row must be {shape}, not {row!r}")
        yield cells


def _code_offset(value: object) -> int:
    return integer(value, "a code offset", least=0)


def _function_id(function: object) -> int:
    if not isinstance(function, VirtualFunction):
        raise UsageError(f"an inlined function must come from virtual_function, not {function!r}")
    return function.id


def _rule(row: object) -> tuple[int, ...]:
    if not isinstance(row, Rule):
        (pair,) = _rows([row], "the stack table", "code_offset", "stack_offset")
        row = Rule(*pair)
    if row.base not in ("sp", "fp"):
        raise UsageError(f'base must be "sp" or "fp", not {row.base!r}')
    return (
        _code_offset(row.code_offset),
        integer(row.stack_offset, "a stack offset"),
        _BASES[row.base],
        0 if row.saved_fp is None else integer(row.saved_fp, "saved_fp", least=1),
        0 if row.saved_lr is None else integer(row.saved_lr, "saved_lr", least=1),
    )


def _cfi_fields(data: object) -> Fields:
    if not isinstance(data, bytes | bytearray | memoryview) or not data:
        raise UsageError(f"Cfi needs bytes, and at least one, not {data!r}")
    array = ffi.from_buffer("uint8_t[]", bytes(data))
    return {"cfi": array, "cfi_size": len(array)}


def _hook_fields(hook: OffsetHook) -> Fields:
    if callable(hook.function_address):
        raise UsageError("a hook runs in a signal handler: give the address of a native function")
    address = integer(hook.function_address, "the hook's address", 1, 2**64 - 1)
    return {
        "hook": ffi.cast("jitprof_offset_hook", address),
        "hook_data": ffi.cast("void *", word(hook.data, "the hook's data")),
    }
