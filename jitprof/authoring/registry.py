"""Registering generated code. It works whether or not a profiler runs."""

import os
from _thread import RLock
from types import EllipsisType
from typing import Any

from jitprof._native import ffi, lib
from jitprof.authoring.code_description import (
    Description,
    Inlined,
    Lines,
    inline_fields,
    line_fields,
    rule_fields,
)
from jitprof.authoring.unwind.rules import RuleSource
from jitprof.base.labels import Label
from jitprof.core.native_calls import Handle, c_string, file_name, line_number, name_of
from jitprof.errors import StateError


class Image:
    """An object file, which a recording carries if one of its regions is sampled."""

    def __init__(self, elf_bytes: bytes) -> None:
        image = lib.jp_image_new(elf_bytes, len(elf_bytes))
        if not image:
            raise MemoryError
        self.pointer = ffi.gc(image, lib.jp_image_release)


class Region(Handle):
    """Registered code. It stays registered until it is closed, even if this handle is dropped."""

    __slots__ = ("__weakref__", "_description", "_is_closed", "_lock", "_open", "_pid")

    def __init__(self, pointer: Any, description: Description) -> None:
        # The lock keeps other threads out. A finalizer on this thread finds `_open` empty.
        self._lock, self._pid = RLock(), os.getpid()
        self._open = [pointer]
        self._is_closed = False
        self._description = description

    def update(
        self,
        address: int | EllipsisType = ...,
        size: int | EllipsisType = ...,
        name: str | EllipsisType = ...,
        stack: RuleSource | EllipsisType = ...,
        file: str | os.PathLike[str] | EllipsisType | None = ...,
        lines: Lines | EllipsisType = ...,
        inlined: Inlined | EllipsisType = ...,
        first_line: int | EllipsisType | None = ...,
    ) -> None:
        """Describe the code anew, once it has been patched or moved.

        What is not given stays as it was, and rules that were derived are derived again. Earlier
        samples keep their meaning. After an error the region is unchanged.
        """
        with self._own_lock():
            old = self._description
            label = old.label._replace(
                name=old.label.name if name is ... else name_of(name, "a region"),
                file=old.label.file if file is ... else file_name(file),
                first_line=old.label.first_line if first_line is ... else line_number(first_line),
            )
            new = Description(
                old.address if address is ... else address,
                old.size if size is ... else size,
                label,
                old.rules if stack is ... else rule_fields(stack),
                old.lines if lines is ... else line_fields(lines),
                old.inlined if inlined is ... else inline_fields(inlined),
            )
            self._replace(new)

    def close(self) -> None:
        """Unregister the code, before its memory is freed. Earlier samples keep its name."""
        with self._own_lock():
            self._is_closed = True
            if self._open:
                lib.jitprof_close_code(self._open.pop())

    def _replace(self, description: Description) -> None:
        pointer = self._pointer()
        self._open.clear()
        try:
            description.call(lambda code: lib.jitprof_update_code(pointer, code), "update")
            self._description = description
        finally:
            self._open.append(pointer)
            if self._is_closed:
                self.close()

    def _own_lock(self) -> RLock:
        if self._pid != os.getpid():  # the thread that held it may not exist after a fork
            self._lock, self._pid = RLock(), os.getpid()
        return self._lock

    def _pointer(self) -> Any:
        for pointer in self._open:
            return pointer
        reason = "closed" if self._is_closed else "being updated"
        raise StateError(f"the region {self._description.label.name!r} is {reason}")

    def __repr__(self) -> str:
        address, size, label, *_ = self._description
        place = f"at {address:#x}, {size} bytes"
        return f"<Region {label.name!r} {place}{', closed' if self._is_closed else ''}>"


def register_code(
    address: int,
    size: int,
    name: str,
    stack: RuleSource = None,
    file: str | os.PathLike[str] | None = None,
    lines: Lines = None,
    inlined: Inlined = None,
    first_line: int | None = None,
) -> Region:
    """Name `size` bytes of machine code at `address`, and say how to find its caller.

    `stack` is None to derive that from the code, the stack offset of the function's body, a table
    of `Rule`s or (code_offset, stack_offset) pairs, `FRAME_POINTER`, a `Cfi` or an `OffsetHook`.
    `lines` is [(code_offset, line), ...]. `inlined` is
    [(start_offset, end_offset, [(function, line), ...]), ...], outermost function first.
    """
    label = Label(name_of(name, "a region"), file_name(file), line_number(first_line))
    tables = rule_fields(stack), line_fields(lines), inline_fields(inlined)
    description = Description(address, size, label, *tables)
    return Region(description.call(lib.jitprof_register_code, "register"), description)


def add_region(
    address: int,
    size: int,
    label: Label,
    stack: RuleSource,
    image: Image,
    found: bool = False,
    copy: bytes | None = None,
) -> Region:
    """Register a function of an object file. Raises `UsageError` if the core rejects it.

    Code that an adapter has `found` is hidden by whatever the program registers over it. Rules come
    from a `copy` of its `size` bytes, if given, since another thread may be freeing the code.
    """
    description = Description(address, size, label, rule_fields(stack), {}, {})
    extras = {
        "symbol": c_string(label.symbol),
        "signature": c_string(label.signature),
        "image": image.pointer,
        "is_plumbing": label.plumbing,
        "was_found": found,
        "copy": ffi.NULL if copy is None else ffi.from_buffer("uint8_t[]", copy),
    }
    c_extras = ffi.new("jp_code_extras *", extras)
    pointer = description.call(lambda code: lib.jp_code_register(code, c_extras), "register")
    return Region(pointer, description)
