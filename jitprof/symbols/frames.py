"""From a recording's (code, offset) pairs to frames."""

import posixpath
import re
from functools import cache

from jitprof.model import Frame
from jitprof.recording.contents import Contents, GeneratedCode, Library, PythonCode
from jitprof.recording.format import GAP_CODE, Gap
from jitprof.symbols.demangle import demangled, readable_name
from jitprof.symbols.python_lines import LineTable

GAP_FRAMES: dict[int, Frame] = {
    Gap.UNKNOWN_CODE: Frame("[unknown code]", "unknown"),
    Gap.NO_RULE: Frame("[no unwind rule]", "unknown"),
    Gap.BAD_STACK: Frame("[bad stack]", "unknown"),
    Gap.TOO_DEEP: Frame("[too deep]", "unknown"),
    Gap.NATIVE_FRAMES: Frame("[native frames missing]", "unknown"),
    Gap.THREAD_START: Frame("[thread start missing]", "unknown", plumbing=True),
    Gap.PYTHON_FRAMES: Frame("[Python frames in doubt]", "unknown"),
}
NOT_RECORDED = Frame("[not recorded]", "unknown")

# Libraries that only carry a call from Python to other code.
_CALL_GLUE = re.compile(r"(libffi|_ctypes|_cffi_backend|_dispatcher)[-.]")


class FrameResolver:
    """Gives equal places the same `Frame` object."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._interpreter = contents.info.get("interpreter_code")
        self._interpreter_libraries: set[str] = set()
        self._frames: dict[Frame, Frame] = {}
        self._line_table = cache(LineTable)
        self._readable_name = cache(readable_name)
        self.frame_at = cache(self._frame_at)

    def is_interpreter(self, frame: Frame) -> bool:
        """Whether a frame is CPython's own C: its core, or a module of its standard library."""
        return frame.library in self._interpreter_libraries

    def intern(self, frame: Frame) -> Frame:
        return self._frames.setdefault(frame, frame)

    def _frame_at(self, code_id: int, offset: int) -> Frame:
        if code_id == GAP_CODE:
            return GAP_FRAMES.get(offset, NOT_RECORDED)
        match self._contents.code.get(code_id):
            case PythonCode(first_line, name, file, line_table):
                line = self._line_table(line_table, first_line).line_at(offset)
                return self.intern(Frame(name or "?", "python", file or None, first_line, line))
            case GeneratedCode(label=label):
                name = demangled(label.name)
                return self.intern(
                    Frame(name, "jit", label.file, label.first_line, plumbing=label.plumbing)
                )
            case Library() as library:
                return self.intern(self._native_frame(code_id, library, offset))
        return NOT_RECORDED

    def _native_frame(self, code_id: int, library: Library, offset: int) -> Frame:
        folder, file_name = posixpath.split(library.path)
        is_interpreter = str(code_id) == self._interpreter or folder.endswith("/lib-dynload")
        if is_interpreter:
            self._interpreter_libraries.add(library.path)
        symbol = self._contents.symbols.get(code_id, {}).get(offset)
        if symbol and symbol.name:
            name = self._readable_name(symbol.name)
        else:
            name = f"{file_name}+{symbol.address if symbol else library.code_address + offset:#x}"
        plumbing = is_interpreter or bool(_CALL_GLUE.match(file_name))
        return Frame(name, "native", library=library.path, plumbing=plumbing)
