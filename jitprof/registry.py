"""Telling the native registry of generated code. It works whether or not a profiler runs."""

import os
from typing import Any, Self

from jitprof._native import ffi, lib
from jitprof.errors import UsageError
from jitprof.labels import Label
from jitprof.recording.format import encode_text
from jitprof.unwind.rules import (
    FRAME_POINTER,
    Fde,
    Rule,
    RuleSource,
    check_table,
    integer,
    stack_distance,
)

LARGEST_REGION = 2**30
_BASES = {"sp": lib.JP_SP, "fp": lib.JP_FP}


class Image:
    """An object file, which a recording carries if one of its regions is sampled."""

    def __init__(self, elf_bytes: bytes) -> None:
        image = lib.jp_image_new(elf_bytes, len(elf_bytes))
        if not image:
            raise MemoryError
        self.pointer = ffi.gc(image, lib.jp_image_release)


class Region:
    """Registered code. It stays registered until it is closed, even if this handle is dropped."""

    def __init__(self, pointer: Any, address: int, size: int, name: str) -> None:
        self._open = [pointer]  # popping is atomic, so only one of two racing threads closes it
        self._summary = f"{name!r} at {address:#x}, {size} bytes"

    def close(self) -> None:
        """Unregister the code, before its memory is freed. Earlier samples keep its name."""
        try:
            pointer = self._open.pop()
        except IndexError:
            return
        lib.jp_registry_remove(pointer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Region {self._summary}{'' if self._open else ', closed'}>"


def register_code(
    address: int,
    size: int,
    name: str,
    stack: RuleSource = None,
    file: str | os.PathLike[str] | None = None,
) -> Region:
    """Name `size` bytes of machine code at `address`, and say how to find its caller.

    `stack` is None to derive that from the code, the stack offset of the function's body, a table
    of `Rule`s or (code_offset, stack_offset) pairs, or `FRAME_POINTER`.
    """
    if not isinstance(name, str) or not name:
        raise UsageError(f"a region's name must be a string that is not empty, not {name!r}")
    return add_region(
        address, size, Label(name, None if file is None else os.fsdecode(file)), stack
    )


def add_region(
    address: int,
    size: int,
    label: Label,
    stack: RuleSource = None,
    image: Image | None = None,
    found: bool = False,
) -> Region:
    """Code that an adapter has `found` gives way to whatever the program registers over it."""
    address, size = integer(address, "the address"), integer(size, "the size")
    if not 0 < size <= LARGEST_REGION:
        raise UsageError(f"{label.name!r} has {size} bytes; a region has 1 to {LARGEST_REGION}")
    fields = {**_label_fields(label), **_rule_fields(stack, size), "was_found": found}
    if image:
        fields["image"] = image.pointer
    region = ffi.new("jp_region **")
    if 0 < address < 2**64:
        code = ffi.new("jp_code *", {"address": address, "size": size, **fields})
        result = lib.jp_code_register(code, region)
    else:
        result = lib.JP_UNMAPPED
    if result:
        raise _refusal(result, f"{label.name!r} at {address:#x} to {address + size:#x}")
    return Region(region[0], address, size, label.name)


def _label_fields(label: Label) -> dict[str, Any]:
    texts = {"name": label.name, "file": label.file, "symbol": label.symbol}
    return {
        "first_line": label.first_line or 0,
        "is_plumbing": label.plumbing,
        **{field: _c_string(text) for field, text in texts.items() if text is not None},
    }


def _c_string(text: str) -> Any:
    return ffi.new("char[]", encode_text(text.replace("\0", "\\x00")))


def _rule_fields(stack: RuleSource, size: int) -> dict[str, Any]:
    if stack is None:
        return {}
    if stack is FRAME_POINTER:
        return {"keeps_frame_pointer": True}
    if isinstance(stack, Fde):
        cie, fde = (ffi.from_buffer("uint8_t[]", entry) for entry in stack)
        return {"cie": cie, "cie_size": len(cie), "fde": fde, "fde_size": len(fde)}
    if isinstance(stack, int) or (hasattr(stack, "__index__") and not hasattr(stack, "__len__")):
        return {"body_offset": stack_distance(stack, "the stack offset")}
    rows = [_row(rule) for rule in check_table(stack, size)]
    return {"rows": ffi.new("jp_row[]", rows), "row_count": len(rows)}


def _row(rule: Rule) -> tuple[int, dict[str, int]]:
    return rule.code_offset, {
        "kind": lib.JP_RULE_OFFSET,
        "base": _BASES[rule.base],
        "stack_offset": rule.stack_offset,
        "saved_fp": rule.saved_fp or lib.JP_FP_UNCHANGED,
    }


def _refusal(result: int, what: str) -> Exception:
    if result == lib.JP_UNMAPPED:
        return UsageError(f"{what} is not all mapped and readable")
    if result == lib.JP_OVERLAP:
        return UsageError(f"{what} overlaps a region that is registered; close that one first")
    if result == lib.JP_BAD_CFI:
        return UsageError(f"{what} has call-frame information that cannot be parsed")
    return MemoryError(f"no memory to register {what}")
