"""From a recording's (code, offset) pairs to frames."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache, partial
from operator import itemgetter
from typing import TypeVar

from jitprof.base import paths, variants
from jitprof.base.own_code import OwnRole, has_own_role
from jitprof.binary.demangle import demangled, readable_name
from jitprof.binary.line_table import LineTable
from jitprof.model.sampled_code import Code
from jitprof.model.stacks import Frame
from jitprof.recording.constants import GAP_NAMES, LINE_IS_INLINED, LINE_LIMIT, Gap
from jitprof.recording.contents import Contents, Function, GeneratedCode, Library, PythonCode
from jitprof.recording.format import GAP_CODE
from jitprof.recording.limits import Expansion
from jitprof.recording.source import SENT_FILE
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole
from jitprof.symbols.generated import GeneratedRegions

GAP_FRAMES: dict[int, Frame] = {
    gap: Frame(GAP_NAMES[gap], "unknown", plumbing=gap == Gap.THREAD_START) for gap in Gap if gap
}
NOT_RECORDED = Frame(GAP_NAMES[Gap.NONE], "unknown")

# Libraries that only carry a call from Python to other code.
_CALL_GLUE = re.compile(r"(libffi|_ctypes|_cffi_backend|libjitprof)[-.]|(ffi-\d+|jitprof)\.dll")
# The standard library's modules, and the programs that only call CPython's DLL or framework.
_PART_OF_CPYTHON = re.compile(
    r"/(lib-dynload/[^/]*|DLLs/[^/]*\.pyd|(?i:pythonw?[\d.]*t?\.exe)"
    r"|Python\.app/Contents/MacOS/Python\w*)$"
)

_Placed = TypeVar("_Placed", Frame, Code)

_line_table = lru_cache(maxsize=4096)(LineTable)


class FrameResolver:
    """The frames of one recording's (code id, offset) pairs: see `frames_at` and `code`."""

    def __init__(self, contents: Contents, expansion: Expansion | None = None) -> None:
        self._contents = contents
        self._interpreter = _interpreter_path(contents)
        self._interpreter_libraries: set[str] = set()
        self._generated = GeneratedRegions(contents)
        spend = (expansion or Expansion(is_limited=False)).text.spend
        self._readable_name = cache(partial(readable_name, spend=spend))
        self._demangled = cache(partial(demangled, spend=spend))
        self._line_table = cache(_line_table)
        self._library = cache(self._describe_library)
        self.frames_at = cache(self._frames_at)
        self.code = cache(self._code)

    def is_interpreter(self, frame: Frame) -> bool:
        """Whether a frame is CPython's own C: its core, or a module of its standard library."""
        return frame.library in self._interpreter_libraries

    def unknown_code_in(self, mapping: str) -> Frame:
        """The gap for unregistered code in the mapping that the system calls `mapping`."""
        return replace(GAP_FRAMES[Gap.UNKNOWN_CODE], library=_mapping_name(mapping))

    def _code(self, code_id: int) -> Code:
        code = self._generated.describe(code_id, partial(self.frames_at, code_id))
        return self._named(self._placed(code))

    def _named(self, compiled: _Placed) -> _Placed:
        """With its variant's digest in place of its tag, or with neither if it needs none."""
        if "#" not in compiled.name:
            return compiled
        return replace(compiled, name=variants.shown_name(compiled.name, self._contents.ambiguous))

    def _placed(self, compiled: _Placed) -> _Placed:
        """With the file that its function had before it was sent to this process."""
        if compiled.file == SENT_FILE:
            key = variants.plain_name(compiled.name), compiled.first_line or 0, b""
            compiled = replace(compiled, file=self._contents.origins.get(key, SENT_FILE))
        return self._numbered(compiled)

    def _numbered(self, compiled: _Placed) -> _Placed:
        """With its cell's number, if it is from a notebook."""
        file = self._contents.cells.get(compiled.file or "")
        return replace(compiled, file=file) if file else compiled

    def _frames_at(self, code_id: int, offset: int) -> tuple[Frame, ...]:
        """One frame, and those of the calls inlined there."""
        if code_id == GAP_CODE:
            return (GAP_FRAMES.get(offset, NOT_RECORDED),)
        match self._contents.code.get(code_id):
            case PythonCode() as code:
                line = self._line_table(code.line_table, code.first_line).line_at(offset)
                is_ambiguous = code.function in self._contents.ambiguous
                frames = [self._numbered(_python_frame(code, line, is_ambiguous))]
            case GeneratedCode() as code:
                frames = self._generated.frames_at(code_id, offset)
                frames = frames or [
                    _generated_frame(code, self._demangled(code.label.name), offset),
                    *self._inlined_frames(code, offset),
                ]
                frames = [self._named(self._placed(frame)) for frame in frames]
                if code.image and code.image not in self._contents.images:
                    frames.append(NOT_RECORDED)  # it would have told of inlined calls
            case Library() as library:
                frames = [self._native_frame(code_id, library, offset)]
            case _:
                frames = [self._numbered(self._virtual_frame(code_id, offset, inlined=False))]
        return tuple(frames)

    def _inlined_frames(self, code: GeneratedCode, offset: int) -> Iterator[Frame]:
        index = bisect_right(code.inlined, offset, key=itemgetter(0))
        if index and offset < code.inlined[index - 1].end:
            for function, line in code.inlined[index - 1].calls:
                yield self._virtual_frame(function, line, inlined=True)

    def _virtual_frame(self, code_id: int, line: int, inlined: bool) -> Frame:
        function = self._contents.code.get(code_id)
        if not isinstance(function, Function):
            return NOT_RECORDED
        name = function.name or f"<function {function.id}>"
        if 0 <= line - LINE_IS_INLINED < LINE_LIMIT:
            line, inlined = line - LINE_IS_INLINED, True
        known_line = line if 0 < line < 2**31 else None
        return Frame(
            name, "virtual", function.file or None, function.first_line or None, known_line, inlined
        )

    def _native_frame(self, code_id: int, library: Library, offset: int) -> Frame:
        path, file_name, plumbing = self._library(library.path)
        symbol = self._contents.symbols.get(code_id, {}).get(offset)
        if symbol and symbol.name:
            name = self._readable_name(symbol.name)
        else:
            name = f"{file_name}+{symbol.address if symbol else library.code_address + offset:#x}"
        return Frame(name, "native", library=path, plumbing=plumbing)

    def _describe_library(self, recorded_path: str) -> tuple[str, str, bool]:
        """Its path, its file's name, and whether it is plumbing."""
        path = paths.normal(recorded_path)
        slashed = paths.slashed(path)
        is_interpreter = recorded_path == self._interpreter or bool(
            _PART_OF_CPYTHON.search(slashed)
        )
        if is_interpreter:
            self._interpreter_libraries.add(path)
        is_glue = bool(_CALL_GLUE.match(paths.library_name(path))) or "/jitprof/_native." in slashed
        is_glue = is_glue or has_role(Frame("", "native", library=path), FrameRole.PLUMBING)
        return path, paths.base_name(path), is_interpreter or is_glue


def _interpreter_path(contents: Contents) -> str | None:
    """Each executable segment has an id of its own, and BOLT gives CPython a second one."""
    code_id = contents.info.get("interpreter_code")
    libraries = (code for number, code in contents.code.items() if str(number) == code_id)
    return next((code.path for code in libraries if isinstance(code, Library)), None)


def _mapping_name(mapping: str) -> str:
    name = mapping.removesuffix(" (deleted)")
    if name in ("", "/dev/zero"):  # the second is how Linux shows it when it is shared
        return "anonymous memory"
    return name[1:] if name.startswith("/memfd:") else name


def _python_frame(code: PythonCode, line: int | None, is_ambiguous: bool) -> Frame:
    plumbing = has_own_role(code.file, code.name, OwnRole.GLUE)
    name = code.name or "?"
    if is_ambiguous and code.variant:
        name = f"{name}#{code.variant}"
    return Frame(name, "python", code.file or None, code.first_line, line, plumbing=plumbing)


def _generated_frame(code: GeneratedCode, name: str, offset: int) -> Frame:
    label = code.label
    row = bisect_right(code.lines, offset, key=itemgetter(0))
    line = (code.lines[row - 1][1] or None) if row else None
    return Frame(name, "jit", label.file, label.first_line, line, plumbing=label.plumbing)
