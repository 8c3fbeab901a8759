"""What one recording holds, as numbers and ids. Nothing here gives an address a name."""

import os
import stat
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from jitprof.base import variants
from jitprof.base.labels import Label
from jitprof.errors import FileAccessError, RecordingError
from jitprof.recording import constants, format, limits
from jitprof.recording.compiles import Compile, read_compile
from jitprof.recording.constants import Tag
from jitprof.recording.format import Fields, MalformedError, cut_name
from jitprof.recording.framing import Records
from jitprof.recording.memory import MemoryRecord, read_memory
from jitprof.recording.modules import Module, read_module
from jitprof.recording.nodes import ROW, RecordedNodes
from jitprof.recording.registers import RegisterSample, read_registers
from jitprof.recording.rounds import Round, read_rounds
from jitprof.recording.samples import Batch, read_leaf_batch, read_node_batch, totals_of
from jitprof.recording.source import Source, read_excerpt, read_origin

_CHUNK = 2**20
FOREIGN_HEAD_SIZE = 2**18
_CHARACTER_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}


class Start(NamedTuple):
    """The first record. `wall_ns` counts from the epoch."""

    pid: int
    rate: int
    wall_ns: int
    architecture: str


class Progress(NamedTuple):
    """The running totals that each flush writes."""

    elapsed_ns: int = 0
    cpu_ns: int = 0
    lost: int = 0
    flags: int = 0
    throttled: int = 0
    resident_bytes: int = 0


class Library(NamedTuple):
    """An executable segment of a shared library or of the program."""

    image: int
    code_address: int
    """The address, in the file's own terms, of offset 0."""
    identity_offset: int
    seen_ns: int
    flags: int
    identity: bytes
    path: str


class InlinedRange(NamedTuple):
    start: int
    end: int
    calls: list[tuple[int, int]]
    """The code id and line of each function, outermost first."""


class GeneratedCode(NamedTuple):
    """A registered region. `image` is the id of its object file, or 0."""

    image: int
    address: int
    size: int
    label: Label
    lines: list[tuple[int, int]]
    inlined: list[InlinedRange]


class Function(NamedTuple):
    """A virtual function."""

    id: int
    first_line: int
    name: str
    file: str


class State(NamedTuple):
    """A state that the program set. As a node, it ends a stack."""

    name: str


class PythonCode(NamedTuple):
    """A code object."""

    first_line: int
    name: str
    file: str
    line_table: bytes
    digest: bytes = b""
    """Of its bytecode and constants, if it was made from text. All zero if they were not read."""

    @property
    def function(self) -> Hashable:
        """What its variants share."""
        return self.name, self.file, self.first_line

    @property
    def variant(self) -> str | None:
        """None if that is not known. Top-level code is no function, and has no variants."""
        if self.name == "<module>" or (self.digest and not any(self.digest)):
            return None
        return variants.digest(self.line_table + self.digest)


class NativeSymbol(NamedTuple):
    """A function of a library."""

    address: int
    """Where the function starts, in its file's own terms."""
    name: str
    """Mangled; empty in a stripped library."""


class Contents:
    """All the records that have been read of one recording."""

    def __init__(self) -> None:
        self.start: Start | None = None
        self.progress = Progress()
        self.history: list[Progress] = []
        """The progress at each flush."""
        self.info: dict[str, str] = {}
        self.system_thread_names: dict[int, str] = {}
        self.program_thread_names: dict[int, str] = {}
        self.images: dict[int, bytes] = {}
        self.code: dict[int, Library | GeneratedCode | PythonCode | Function | State] = {}
        self.nodes = RecordedNodes()
        self.withdrawn: set[int] = set()
        """The ids of code whose name some samples of other code have taken."""
        self.leaves: dict[int, int] = {}
        self.last_leaf = 0
        self.symbols: defaultdict[int, dict[int, NativeSymbol]] = defaultdict(dict)
        """By library and sampled offset."""
        self.batches: list[Batch] = []
        self.memory: list[MemoryRecord] = []
        self.sources: dict[str, Source] = {}
        self.origins: dict[tuple[str, int, bytes], str] = {}
        """The files of functions that were sent by value: by name, first line and line table."""
        self.cells: dict[str, str] = {}
        """The file that frames are to show for each of a notebook's cells, by its recorded one."""
        self.compiles: list[Compile] = []
        self.ambiguous: frozenset[Hashable] = frozenset()
        """The functions whose variants are to be shown apart."""
        self.rounds: tuple[Round, ...] = ()
        self.registers: defaultdict[int, list[RegisterSample]] = defaultdict(list)
        """By code id."""
        self.modules: dict[str, Module] = {}
        """By each of their symbols."""
        self.damaged_parts = self.damaged_bytes = 0

    @property
    def is_damaged(self) -> bool:
        return self.damaged_parts > 0

    @property
    def samples(self) -> dict[int, Counter[int]]:
        """By thread, then by node. They are counted anew each time."""
        totals = totals_of(self.batches, self.leaves)
        return {thread: each.samples for thread, each in totals.items()}

    def thread_name(self, thread: int) -> str:
        """The program's name for a thread, else the system's, else one made of its id."""
        name = self.program_thread_names.get(thread, self.system_thread_names.get(thread))
        return name or f"thread {thread}"

    def add_records(self, data: bytes, start: int, skip: Collection[Tag] = ()) -> int:
        """Take in the whole records from `start` on, and return where they end."""
        readers = {tag: reader for tag, reader in _READERS.items() if tag not in skip}
        records = Records(data, start)
        for tag, payload in records:
            if tag == Tag.START and self.start is not None:  # the rest is another recording
                self._note_damage(1, len(data) - records.end + format.FRAME.size + len(payload))
                break
            if tag in readers:
                try:
                    readers[tag](self, Fields(payload))
                except MalformedError:
                    self._note_damage(1, format.FRAME.size + len(payload))
        self._note_damage(records.damaged_parts, records.damaged_bytes)
        return records.end

    def add_symbols(self, found: dict[int, dict[int, NativeSymbol]]) -> None:
        """Take in names, by library and offset."""
        for code, symbols in found.items():
            self.symbols[code].update(symbols)

    def forget_samples(self) -> None:
        """Drop all that grows with time, and keep what later samples may refer to."""
        self.batches, self.history, self.memory = [], [], []

    def _note_damage(self, parts: int, size: int) -> None:
        self.damaged_parts += parts
        self.damaged_bytes += size


def parse(data: bytes, path: str, skip: Collection[Tag] = ()) -> Contents:
    """Reads all records but those in `skip`, in time and memory linear in `data`.

    Damage is counted and passed over. A bad header or first record raises `RecordingError`.
    """
    start_of(data, path)
    contents = Contents()
    contents.add_records(data, format.HEADER_SIZE, skip)
    return contents


def start_of(data: bytes, path: str) -> Start:
    """Reads only the first record. Raises `RecordingError` if there is no sound one."""
    format.check_header(data, path)
    records = Records(data, format.HEADER_SIZE)
    first = next(iter(records), None)
    if first is None and not records.damaged_parts:
        raise RecordingError(f"{path} is cut short before its first record")
    if first is not None and first[0] == Tag.START:
        with suppress(MalformedError):
            return _start(Fields(first[1]))
    raise RecordingError(f"{path} is damaged in its first record")


def is_foreign(data: bytes) -> bool:
    """Whether a file's first bytes show that it is no jitprof recording."""
    return not constants.MAGIC.startswith(data[: len(constants.MAGIC)])


def read_file(path: str, check_foreign: Callable[[bytes, str], None] | None = None) -> bytes:
    """All of a file or pipe. Raises `FileAccessError` or `RecordingError`.

    One that is no recording is refused, unless `check_foreign` accepts its first bytes.
    """
    if "\0" in path:
        raise FileAccessError(f"cannot read {path!r}: a path cannot hold a null byte")
    try:
        status = os.stat(path)
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode)):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device or a socket"
            raise RecordingError(f"{path} is {kind}, not a recording")
        with open(path, "rb", opener=_open_without_waiting) as file:
            parts = [file.read(format.HEADER_SIZE)]
            # Either comes before a huge foreign file is read.
            if check_foreign and is_foreign(parts[0]):
                parts[0] += file.read(FOREIGN_HEAD_SIZE - len(parts[0]))
                check_foreign(parts[0], path)
            else:
                format.check_header(parts[0], path)
            size = len(parts[0])
            # A pipe has no size, and a file may be growing.
            while max(size, status.st_size) <= limits.LARGEST_FILE:
                parts.append(file.read(_CHUNK))
                size += len(parts[-1])
                if len(parts[-1]) < _CHUNK:
                    return b"".join(parts)
    except OSError as error:
        raise FileAccessError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeEncodeError:
        raise FileAccessError(f"cannot read {path!r}: no file can have that name") from None
    raise RecordingError(f"{path} is larger than the limit of {limits.LARGEST_FILE:,} bytes")


def _open_without_waiting(path: str, flags: int) -> int:
    """A pipe that nobody writes to is empty."""
    if sys.platform == "win32":
        return os.open(path, flags)
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor


def _start(fields: Fields) -> Start:
    pid, rate, wall_ns = fields.numbers("IIQ")
    if rate == 0:
        raise MalformedError
    return Start(pid, rate, wall_ns, fields.text())


def _read_start(contents: Contents, fields: Fields) -> None:
    contents.start = _start(fields)


def _read_progress(contents: Contents, fields: Fields) -> None:
    numbers = fields.numbers("QQQI")
    while fields.has_more(8) and len(numbers) < len(Progress._fields):
        numbers += fields.numbers("Q")
    contents.progress = Progress(*numbers)
    contents.history.append(contents.progress)


def _read_info(contents: Contents, fields: Fields) -> None:
    key = fields.text()
    contents.info[key] = fields.text()


def _read_thread(contents: Contents, fields: Fields) -> None:
    thread, flags = fields.numbers("II")
    by_program = flags & constants.THREAD_NAMED_BY_PROGRAM
    names = contents.program_thread_names if by_program else contents.system_thread_names
    names[thread] = fields.name()


def _read_image(contents: Contents, fields: Fields) -> None:
    (image,) = fields.numbers("Q")
    contents.images[image] = fields.blob()


def _read_library(contents: Contents, fields: Fields) -> None:
    code, image, address, offset, seen_ns, flags = fields.numbers("QQQQQI")
    library = Library(image, address, offset, seen_ns, flags, fields.blob(), fields.text())
    contents.code.setdefault(code, library)


def _read_region(contents: Contents, fields: Fields) -> None:
    code, image, address, size, first_line, flags = fields.numbers("QQQIiI")
    name, file, symbol = fields.name(), fields.name(), fields.name()
    plumbing = bool(flags & constants.REGION_IS_PLUMBING)
    label = Label(name, file or None, first_line or None, plumbing, symbol or None)
    lines, inlined = [], []
    if fields.has_more():
        lines = fields.rows("Ii")
        for _ in range(*fields.numbers("I")):
            start, end = fields.numbers("II")
            inlined.append(InlinedRange(start, end, fields.rows("Qi")))
    if fields.has_more():
        label = label._replace(signature=fields.name() or None)
    contents.code[code] = GeneratedCode(image, address, size, label, lines, inlined)


def _read_function(contents: Contents, fields: Fields) -> None:
    code, function_id, first_line = fields.numbers("QQi")
    function = Function(function_id, first_line, fields.name(), fields.name())
    if function.name or code not in contents.code:
        contents.code[code] = function


def _read_state(contents: Contents, fields: Fields) -> None:
    (code,) = fields.numbers("Q")
    contents.code[code] = State(fields.name())


def _read_mapping(contents: Contents, fields: Fields) -> None:
    (node,) = fields.numbers("I")
    contents.nodes.set_mapping(node, fields.name())


def _read_late_name(contents: Contents, fields: Fields) -> None:
    code, offset = fields.numbers("QI")
    for (node,) in fields.rows("I"):
        contents.nodes.name_late(node, code, offset)


def _read_withdrawn(contents: Contents, fields: Fields) -> None:
    contents.withdrawn.update(fields.numbers("Q"))


def _read_source(contents: Contents, fields: Fields) -> None:
    file = fields.text()
    contents.sources.setdefault(file, fields.blob())


def _read_excerpt(contents: Contents, fields: Fields) -> None:
    file, excerpt = read_excerpt(fields)
    if isinstance(excerpts := contents.sources.setdefault(file, []), list):
        excerpts.append(excerpt)


def _read_origin(contents: Contents, fields: Fields) -> None:
    contents.origins.setdefault(*read_origin(fields))


def _read_compile(contents: Contents, fields: Fields) -> None:
    contents.compiles.append(read_compile(fields))


def _read_rounds(contents: Contents, fields: Fields) -> None:
    contents.rounds = read_rounds(fields)


def _read_registers(contents: Contents, fields: Fields) -> None:
    code, sample = read_registers(fields)
    contents.registers[code].append(sample)


def _read_module(contents: Contents, fields: Fields) -> None:
    module = read_module(fields)
    contents.modules.update(dict.fromkeys(module.symbols, module))


def _read_memory(contents: Contents, fields: Fields) -> None:
    contents.memory.append(read_memory(fields, contents.memory))


def _python_string(fields: Fields) -> str:
    (character_size,) = fields.numbers("B")
    try:
        return cut_name(fields.blob().decode(_CHARACTER_ENCODINGS[character_size], "surrogatepass"))
    except (KeyError, UnicodeDecodeError):
        raise MalformedError from None


def _read_python_code(contents: Contents, fields: Fields) -> None:
    code, first_line = fields.numbers("Qi")
    name, file = _python_string(fields), _python_string(fields)
    line_table = fields.blob()
    digest = bytes(fields.raw(8)) if fields.has_more(8) else b""
    contents.code[code] = PythonCode(first_line, name, file, line_table, digest)


def _numbered_rows(fields: Fields, last: int, row_size: int) -> tuple[range, memoryview]:
    """A number keeps its meaning, so rows follow the `last` one read."""
    first, count = fields.numbers("II")
    if first <= last:
        raise MalformedError
    return range(first, first + count), fields.raw(count * row_size)


def _read_nodes(contents: Contents, fields: Fields) -> None:
    contents.nodes.add(*_numbered_rows(fields, contents.nodes.last, ROW.size))


def _read_leaves(contents: Contents, fields: Fields) -> None:
    numbers, rows = _numbered_rows(fields, contents.last_leaf, format.U32.size)
    contents.last_leaf = numbers.stop - 1
    contents.leaves.update(zip(numbers, rows.cast("I"), strict=True))


def _read_samples(read: Callable[[Fields], Batch], contents: Contents, fields: Fields) -> None:
    batch = read(fields)
    if batch.size:
        contents.batches.append(batch)


def _read_symbols(contents: Contents, fields: Fields) -> None:
    code, count = fields.numbers("QI")
    for _ in range(count):
        address, offset_count = fields.numbers("QI")
        symbol = NativeSymbol(address, fields.name())
        contents.symbols[code].update(dict.fromkeys(fields.numbers(f"{offset_count}I"), symbol))


_READERS: dict[int, Callable[[Contents, Fields], None]] = {
    Tag.START: _read_start,
    Tag.PROGRESS: _read_progress,
    Tag.INFO: _read_info,
    Tag.THREAD: _read_thread,
    Tag.IMAGE: _read_image,
    Tag.LIBRARY: _read_library,
    Tag.REGION: _read_region,
    Tag.PYTHON_CODE: _read_python_code,
    Tag.NODES: _read_nodes,
    Tag.SAMPLES: partial(_read_samples, read_node_batch),
    Tag.LEAVES: _read_leaves,
    Tag.LEAF_SAMPLES: partial(_read_samples, read_leaf_batch),
    Tag.SYMBOLS: _read_symbols,
    Tag.FUNCTION: _read_function,
    Tag.STATE: _read_state,
    Tag.SOURCE: _read_source,
    Tag.EXCERPT: _read_excerpt,
    Tag.ORIGIN: _read_origin,
    Tag.COMPILE: _read_compile,
    Tag.ROUNDS: _read_rounds,
    Tag.REGISTERS: _read_registers,
    Tag.MODULE: _read_module,
    Tag.MEMORY: _read_memory,
    Tag.MAPPING: _read_mapping,
    Tag.LATE_NAME: _read_late_name,
    Tag.WITHDRAWN: _read_withdrawn,
}
