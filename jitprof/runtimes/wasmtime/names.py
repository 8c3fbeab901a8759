"""What the functions in an image are called.

A symbol has its function's name cut to 96 characters, with "?" for all but visible ASCII. Whole
names and exports are in .wasmtime.info, a serialised Rust value with no stable layout. So what is
read there is checked, and if it is not as expected the symbols are used.
"""

import re
from collections.abc import Sequence
from functools import cached_property

from jitprof.base.labels import Label
from jitprof.binary.elf import Elf, Symbol
from jitprof.binary.leb128 import Reader, encoded
from jitprof.errors import warn_on_failure

_GUEST_SYMBOL = re.compile(r"wasm\[(\d+)\]::function\[(\d+)\](?:::(.+))?")
_LONGEST_IN_SYMBOL = 96
_INVISIBLE = re.compile(r"[^!-~]")
_MARKS = re.compile(r"\?+")
_COMPONENT_FLAG = 0x2
_FLAGS_OFFSET = 48
_FUNCTION, _LAST_KIND = 0, 4


class Names:
    """Of one image, given with its ELF header."""

    def __init__(self, file: Elf, header: bytes) -> None:
        self._file = file
        self._is_component = bool(header[_FLAGS_OFFSET] & _COMPONENT_FLAG)
        self._search_from = 0

    def labels(self, symbols: Sequence[Symbol]) -> list[Label]:
        """Call it once, with the symbols in the file's order."""
        return [self._label(symbol.name) for symbol in symbols]

    def _label(self, symbol: str) -> Label:
        guest = _GUEST_SYMBOL.fullmatch(symbol)
        if not guest:
            return Label(symbol, plumbing=True, symbol=symbol)
        index, name = int(guest[2]), guest[3]
        if name and ("?" in name or len(name) == _LONGEST_IN_SYMBOL):
            with warn_on_failure("some WebAssembly functions will show under shortened names"):
                name = self._whole_name(index, name)
        if not name:
            module, exports = (f"module{guest[1]}", {}) if self._is_component else self._interface
            name = exports.get(index) or f"{module}[{index}]"
        return Label(name, symbol=symbol)

    def _whole_name(self, index: int, short: str) -> str:
        """Finds its row of a table of (index, offset, size), which is in the symbols' order."""
        key = encoded(index)
        while (found := self._info.find(key, self._search_from)) >= 0:
            self._search_from = found + 1
            row = Reader(self._info, found + len(key))
            try:
                offset, size = row.unsigned(), row.unsigned()
                if self._may_start_name(offset, size, short) and self._ends_row(row, offset + size):
                    name = self._names[offset : offset + size].decode()
                    if _as_in_symbol(name) == _MARKS.sub("?", short):
                        return name
            except (IndexError, ValueError):
                continue
        raise LookupError(f"no whole name for {short}")

    def _may_start_name(self, offset: int, size: int, short: str) -> bool:
        start = short.partition("?")[0].encode()
        return len(short) <= size <= len(self._names) - offset and self._names.startswith(
            start, offset
        )

    def _ends_row(self, row: Reader, name_end: int) -> bool:
        """Names lie back to back. In a component, another module's table may hold the next."""
        if name_end == len(self._names) or self._is_component:
            return True
        row.unsigned()
        return row.unsigned() == name_end

    @cached_property
    def _interface(self) -> tuple[str, dict[int, str]]:
        with warn_on_failure("some WebAssembly functions will show under their numbers"):
            return _read_interface(Reader(self._info))
        return "module", {}

    @cached_property
    def _info(self) -> bytes:
        return self._contents(".wasmtime.info")

    @cached_property
    def _names(self) -> bytes:
        return self._contents(".name.wasm")

    def _contents(self, name: str) -> bytes:
        section = self._file.section(name)
        return self._file.contents(section) if section else b""


def _as_in_symbol(name: str) -> str:
    if _INVISIBLE.search(name):
        return _MARKS.sub("?", _INVISIBLE.sub("?", name))[:_LONGEST_IN_SYMBOL]
    return _MARKS.sub("?", name[:_LONGEST_IN_SYMBOL])


def _read_interface(info: Reader) -> tuple[str, dict[int, str]]:
    """A module's name, and the first export name of each function that has one.

    0 | strings | 0, or 1 and a name | imports: 0, module, field, entity | exports: name, entity
    """

    def number(most: int) -> int:
        if (value := info.unsigned()) > most:
            raise ValueError("this wasmtime describes its modules in another way")
        return value

    def string() -> str:
        return strings[info.unsigned()]

    number(most=0)
    strings = {at + 1: info.counted_bytes().decode() for at in range(info.unsigned())}
    name = string() if number(most=1) else ""
    for _ in range(info.unsigned()):
        number(most=0), string(), string(), number(_LAST_KIND), info.unsigned()
    exports: dict[int, str] = {}
    for _ in range(info.unsigned()):
        export, kind, index = string(), number(_LAST_KIND), info.unsigned()
        if kind == _FUNCTION:
            exports.setdefault(index, export)
    return name or "module", exports
