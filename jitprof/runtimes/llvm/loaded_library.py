"""Finding a loaded library's symbols. Only in ELF files are the unexported ones found."""

import ctypes
import mmap
import sys

from jitprof.binary.elf import PT_LOAD, Elf


class _DlInfo(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_char_p),
        ("base", ctypes.c_size_t),
        ("symbol", ctypes.c_char_p),
        ("symbol_address", ctypes.c_size_t),
    )


class LoadedLibrary:
    """`any_export` is a function of the library itself, by which its file is found."""

    def __init__(self, library: ctypes.CDLL, any_export: str) -> None:
        self._library = library
        self._any_export = any_export

    def address_of(self, name: str) -> int:
        """Raises LookupError if there is no such symbol."""
        if address := self.find(name):
            return address
        raise LookupError(f"its library has no symbol {name}")

    def find(self, name: str) -> int | None:
        """None if there is no such symbol. Raises LookupError if the file has been replaced."""
        if sys.platform == "linux" and (address := self._find_in_elf_file(name)):
            return address
        try:  # a build that links to a shared LLVM has it there
            return ctypes.addressof(ctypes.c_char.in_dll(self._library, name))
        except ValueError:
            return None

    def _find_in_elf_file(self, name: str) -> int | None:
        loaded = _DlInfo()
        if not ctypes.CDLL(None).dladdr(self._library[self._any_export], ctypes.byref(loaded)):
            raise LookupError(f"{self._any_export} is in no loaded library")
        base = int(loaded.base)
        with (
            open(loaded.path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            elf = Elf(data)
            first = next(segment for segment in elf.segments if segment.type == PT_LOAD)
            headers = data[: min(first.file_size, mmap.PAGESIZE)]
            if ctypes.string_at(base, len(headers)) != headers:
                raise LookupError("its library was replaced after it was loaded")
            symbol = elf.find_symbol(name)
            return base - first.address + symbol.value if symbol else None
