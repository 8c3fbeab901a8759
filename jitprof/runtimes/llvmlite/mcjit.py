"""llvmlite on macOS, where LLVM leaves the GDB JIT list empty.

An MCJIT engine keeps every object file that it has loaded, from a cache too, until it is disposed
of. The address of one symbol then says where an object's code went.
"""

import ctypes
import gc
import struct
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from jitprof.authoring.registry import Image
from jitprof.authoring.unwind.objects import ObjectFunction, RegisteredObject, read_functions
from jitprof.binary.macho.as_elf import as_elf
from jitprof.binary.macho.file import MAGIC, MachO, Section, reader_of
from jitprof.core import own_memory
from jitprof.core.hooks import After, Before, Patch, surrounded
from jitprof.errors import warn_on_failure
from jitprof.runtimes.llvmlite import binding
from jitprof.runtimes.llvmlite.binding import WARNING

_VECTOR = struct.Struct("=QII")  # a SmallVector: its elements, their number, and its capacity
# Three in a row end an engine: archives (of which llvmlite adds none), buffers and object files.
_VECTORS = struct.Struct("=QII32x8xI4x16x8xI4x")
_OBJECTS_AT = 80
_LARGEST_ENGINE = 4096
_OBJECT = struct.Struct("=16xQQQQ")  # an ObjectFile: the address and size of its bytes and its name
_JUST_COMPILED = b"<in-memory object>"
_UNMANGLED = b"\x01"
_MOST_SYMBOLS_TRIED = 8
_found_offsets: list[int] = []


class _Engine:
    def __init__(self, engine: Any) -> None:
        self.reference = weakref.ref(engine)
        self.is_final = False
        """If not, asking for an address would finalize it, which is for the program to do."""
        self._objects = _objects_vector(_address_of(engine))
        self._objects_taken = 0
        self._code_addresses: set[int] = set()
        self._registered = RegisteredObject()
        self._is_closed = False

    def compiled_its_last_object(self) -> bool:
        """Every call that makes it compile also finalizes it."""
        last = self._object_files(start=-1)
        return any(own_memory.read(name, size) == _JUST_COMPILED for _, _, name, size in last)

    def take_new_objects(self, look_up: Callable[[Any, bytes], int]) -> list[bytes]:
        """As ELF files with load addresses, oldest first."""
        engine = self.reference()
        if engine is None or not self.is_final:
            return []
        new = self._object_files(self._objects_taken)
        self._objects_taken += len(new)
        files = []
        # Of two objects that define a name, the engine remembers the newer.
        for address, size, _, _ in reversed(new):
            with warn_on_failure(WARNING):
                data = own_memory.read(address, size)
                if data.startswith(MAGIC):
                    addresses = dict(self._place(data, lambda name: look_up(engine, name)))
                    files += [as_elf(data, addresses)] if addresses else []
        return files[::-1]

    def register(self, files: list[bytes]) -> None:
        found: list[tuple[ObjectFunction, Image]] = []
        for data in files:
            with warn_on_failure(WARNING):
                image = Image(data)
                found += [(function, image) for function in read_functions(data)]
        labels = binding.label([function for function, _ in found])
        for (function, image), label in zip(found, labels, strict=True):
            with warn_on_failure(WARNING):
                if not self._is_closed:  # a finalizer may close it at any moment
                    self._registered._add(function.register(label, image, found=True))
        if self._is_closed:
            self.close()

    def close(self) -> None:
        self._is_closed, self.is_final = True, False
        self._registered.close()

    def _object_files(self, start: int) -> list[tuple[int, int, int, int]]:
        elements, count, _ = _VECTOR.unpack(own_memory.read(self._objects, _VECTOR.size))
        pointers = (own_memory.read(elements + 8 * index, 8) for index in range(count)[start:])
        return [
            _OBJECT.unpack(own_memory.read(int.from_bytes(each, "little"), _OBJECT.size))
            for each in pointers
        ]

    def _place(self, data: bytes, look_up: Callable[[bytes], int]) -> Iterator[tuple[int, int]]:
        """The number and address of each section of code. A name may lead to another object's."""
        file = MachO(reader_of(data))
        symbols = sorted(file.symbols(), key=lambda each: (not each.is_external, each.is_weak))
        for number, section in enumerate(file.sections, 1):
            if not (section.is_code and section.size):
                continue
            own = [each for each in symbols if each.is_defined and each.section_number == number]
            for symbol in own[:_MOST_SYMBOLS_TRIED]:
                found = look_up(_UNMANGLED + file.name(symbol))
                address = found - symbol.address + section.address
                if address not in self._code_addresses and _is_loaded_at(address, file, section):
                    self._code_addresses.add(address)
                    yield number, address
                    break


def _address_of(engine: Any) -> int:
    return ctypes.cast(engine._ptr, ctypes.c_void_p).value or 0


def _objects_vector(engine: int) -> int:
    """Its offset differs from build to build. An empty vector points into itself.

    An offset that was found before comes first: an engine's unused bytes may still hold the vectors
    of a freed one.
    """
    for at in (engine + offset for offset in (*_found_offsets, *range(0, _LARGEST_ENGINE, 8))):
        if fields := own_memory.read(at, _VECTORS.size):
            *archives, buffer_count, object_count = _VECTORS.unpack(fields)
            if archives == [at + _VECTOR.size, 0, 2] and buffer_count == object_count:
                _found_offsets[:] = [at - engine]
                return at + _OBJECTS_AT
    raise LookupError("its engines keep their object files in a new way")


def _is_loaded_at(address: int, file: MachO, section: Section) -> bool:
    code, expected = own_memory.read(address, section.size), bytearray(file.contents(section))
    if not code:
        return False
    for each in file.relocations(section):
        filled = slice(each.offset, each.offset + each.width)
        expected[filled] = code[filled]
    return code == expected


class _Follower:
    """Its private methods run while LLVM's lock is held."""

    def __init__(self, library: Any) -> None:
        self._look_up = library.LLVMPY_GetGlobalValueAddress._cfn
        self._engines: dict[int, _Engine] = {}
        self._is_paused = True
        # A client may have bound an engine's methods already, so the C functions are wrapped.
        for name, before in (
            ("DisposeExecutionEngine", self._before_disposing),
            ("MCJITAddObjectFile", self._before_adding_object),
            ("FinalizeObject", self._before_finalizing),
            ("GetFunctionAddress", self._before_finalizing),
            ("GetGlobalValueAddress", self._before_finalizing),
        ):
            Patch(getattr(library, f"LLVMPY_{name}"), "_cfn", partial(_observed, before)).apply()

    def adopt_earlier_engines(self, engine_class: type) -> None:
        for engine in gc.get_referrers(engine_class):
            if type(engine) is engine_class:
                binding.with_lock(partial(self._adopt, engine))

    def resume(self) -> None:
        self._is_paused = False
        for known in list(self._engines.values()):
            binding.with_lock(partial(self._update, known))

    def pause(self) -> None:
        self._is_paused = True

    def _adopt(self, engine: Any) -> None:
        if getattr(engine, "_ptr", None) and _address_of(engine) not in self._engines:
            known = self._known(engine)
            cache = getattr(getattr(engine, "_object_cache_notify", None), "__module__", "")
            known.is_final = (
                cache == binding.client.cache_module or known.compiled_its_last_object()
            )

    def _known(self, engine: Any) -> _Engine:
        address = _address_of(engine)
        if address not in self._engines:
            self._engines[address] = _Engine(engine)
        return self._engines[address]

    def _update(self, known: _Engine) -> None:
        if not self._is_paused and (files := known.take_new_objects(self._look_up)):
            known.register(files)

    def _before_disposing(self, engine: Any) -> None:
        if known := self._engines.pop(_address_of(engine), None):
            known.close()

    def _before_adding_object(self, engine: Any, object_file: object) -> None:
        if _address_of(engine):
            self._known(engine).is_final = False

    def _before_finalizing(self, engine: Any, name: bytes | None = None) -> After | None:
        if not _address_of(engine):
            return None
        known = self._known(engine)
        was_final, known.is_final = known.is_final, False

        def after(address: int | None, error: BaseException | None) -> None:
            known.is_final = was_final or (not error and (name is None or bool(address)))
            self._update(known)

        return after


def _observed(before: Before, function: Any) -> Any:
    wrapper: Any = surrounded(function, before, WARNING)
    wrapper.argtypes, wrapper.restype = function.argtypes, function.restype
    return wrapper


def install(module: Any) -> _Follower:
    """Given the module `llvmlite.binding.executionengine`."""
    follower = _Follower(module.ffi.lib)
    follower.adopt_earlier_engines(module.ExecutionEngine)
    return follower
