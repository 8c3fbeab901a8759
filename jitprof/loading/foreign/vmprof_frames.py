"""From the words of a vmprof sample, which come leaf first, to frames."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from jitprof.loading.foreign.imported import LIBRARY
from jitprof.model.stacks import Frame
from jitprof.recording.constants import Gap
from jitprof.recording.limits import check_depth
from jitprof.symbols.frames import GAP_FRAMES, NOT_RECORDED

_NAME = re.compile(r"(\w++):(.*?):(-?\d{1,9}):(.*)", re.DOTALL)
_CPYTHONS_OWN = re.compile(r"_?Py[A-Z_]")
_INTERPRETED, _JITTED, _MACHINE_CODE, _NATIVE = 1, 3, 6, 7
_UNKNOWN_CODE = GAP_FRAMES[Gap.UNKNOWN_CODE]
_UNNAMED_MACHINE_CODE = Frame("[JIT code]", "jit")
# A sample has to fit a buffer of 8 KB, and loses its outer frames if it does not.
_FULL_SAMPLE_BYTES = 8 * 1016


class Frames:
    """Names the addresses of one file."""

    def __init__(self, names: Mapping[int, str], is_pypy: bool, has_lines: bool) -> None:
        self._names, self._is_pypy, self._has_lines = names, is_pypy, has_lines
        self._named = cache(self._find_named)
        self._on_line = cache(self._find_on_line)
        self._jitted = cache(self._find_jitted)

    def of(self, words: "memoryview[int]") -> list[Frame]:
        """The frames of one sample, root first; never empty."""
        check_depth(len(words) // (2 if self._is_pypy or self._has_lines else 1))
        backwards = words.tolist()[::-1]
        frames = self._pypy(backwards) if self._is_pypy else list(self._cpython(backwards))
        if words.nbytes >= _FULL_SAMPLE_BYTES:
            frames.insert(0, GAP_FRAMES[Gap.TOO_DEEP])
        return frames or [NOT_RECORDED]

    def _cpython(self, words: Sequence[int]) -> Iterator[Frame]:
        if self._has_lines:
            return map(self._on_line, words[::2], words[1::2])
        return (self._on_line(address, 0) for address in words)

    def _pypy(self, words: Sequence[int]) -> list[Frame]:
        """Machine code follows its functions: the one it began in, then those inlined."""
        frames: list[Frame] = []
        last_address = last_kind = 0
        for address, kind in zip(words[::2], words[1::2], strict=True):
            if kind == _MACHINE_CODE:
                if last_kind != _JITTED:
                    frames.append(_UNNAMED_MACHINE_CODE)
                    last_address = 0
            elif kind == _JITTED:
                is_first = last_kind != _JITTED
                # A call that goes on in a compiled loop is listed again. It is still one call.
                is_again = is_first and frames and address == last_address
                if is_again and (frames[-1].kind != "jit" or frames[-1].inlined):
                    frames.pop()
                frames.append(self._jitted(address, not is_first))
            elif kind in (_INTERPRETED, _NATIVE):
                frames.append(self._named(address, kind == _NATIVE))
            else:
                frames.append(_UNKNOWN_CODE)
            last_kind = kind
            last_address = last_address if kind == _MACHINE_CODE else address
        return frames

    def _find_on_line(self, address: int, line: int) -> Frame:
        frame = self._named(address, bool(address & 1))  # an odd address is native code's
        has_line = frame.kind == "python" and 0 < line < 2**31
        return replace(frame, line=line) if has_line else frame

    def _find_jitted(self, address: int, inlined: bool) -> Frame:
        frame = self._named(address, False)
        is_named = frame.kind == "python"
        return replace(frame, kind="jit", inlined=inlined) if is_named else frame

    def _find_named(self, address: int, is_native: bool) -> Frame:
        """A name reads `language:function:first line:file`."""
        found = _NAME.fullmatch(self._names.get(address, ""))
        if found is None or found[2].startswith("<native symbol "):
            return Frame(f"{address % 2**64:#x}", "native") if is_native else _UNKNOWN_CODE
        language, name, line, file = found.groups()
        name, first_line = name or "?", max(0, int(line)) or None
        file = None if file in ("", "-") else file
        if language != "n":
            return Frame(name, "python", file, first_line)
        plumbing = bool(_CPYTHONS_OWN.match(name))
        if file and LIBRARY.search(file):
            return Frame(name, "native", library=file, plumbing=plumbing)
        return Frame(name, "native", file, plumbing=plumbing)
