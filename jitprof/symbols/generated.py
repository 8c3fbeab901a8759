"""What the object files in a recording say of its regions of generated code."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING

from jitprof.base import host
from jitprof.base.labels import Label
from jitprof.binary.demangle import demangled
from jitprof.binary.elf import ElfError
from jitprof.model.sampled_code import Code
from jitprof.model.stacks import Frame
from jitprof.recording.contents import Contents, GeneratedCode
from jitprof.symbols.bytecode_lines import BytecodeLines
from jitprof.symbols.recorded_object import NO_CODE, MachineCode, RecordedObject
from jitprof.symbols.source_frames import SourceFrames
from jitprof.symbols.source_map import SourceMap

if TYPE_CHECKING:
    from jitprof.symbols.dwarf import DebugInfo


class _Image:
    """Answers with nothing where its object file is malformed."""

    def __init__(self, data: bytes) -> None:
        self._file = None
        with suppress(ElfError):
            self._file = RecordedObject(data)

    def machine_code(self, region: GeneratedCode) -> MachineCode:
        try:
            return self._file.machine_code(region.address, region.size) if self._file else NO_CODE
        except ElfError:
            self._file = None
            return NO_CODE

    def source_map(self, region: GeneratedCode) -> SourceMap | None:
        if debug_info := self._debug_info:
            with suppress(Exception):
                if not (self._file and self._file.bytecode_map):
                    return debug_info.source_map(region.address)
                if self._bytecode_lines and not region.label.plumbing:
                    name = demangled(region.label.name)
                    return self._bytecode_lines.source_map(region.address, region.size, name)
        return None

    @cached_property
    def _bytecode_lines(self) -> BytecodeLines | None:
        with suppress(Exception):
            if self._file and self._file.bytecode_map and self._debug_info:
                return BytecodeLines(self._file.bytecode_map, self._debug_info.source_map)
        return None

    @cached_property
    def _debug_info(self) -> "DebugInfo | None":
        if self._file and self._file.has_line_tables:
            # A program that is shutting down, or has emptied `sys.path`, cannot even import.
            with suppress(Exception):
                from jitprof.symbols.dwarf import DebugInfo

                return DebugInfo(self._file)
        return None


@lru_cache(maxsize=32)
def _recent_image(data: bytes, thread: int) -> _Image:
    """`dump_stack` and `on_samples` meet the same objects again. Threads cannot share a reader."""
    return _Image(data)


class GeneratedRegions:
    """Every `code_id` must be that of a `GeneratedCode`. A malformed object file tells nothing."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._image = cache(self._read_image)
        self._source_frames = cache(self._read_source_frames)

    def describe(self, code_id: int, frames_at: Callable[[int], tuple[Frame, ...]]) -> Code:
        """A region with its machine code, where the recording has that."""
        region = self._region(code_id)
        label = region.label
        instructions, references = self._image(region.image).machine_code(region)
        if label.file is None and (entry := self.frames_at(code_id, 0)) and entry[0].file:
            label = label._replace(
                name=entry[0].name, file=entry[0].file, first_line=entry[0].first_line
            )
        return Code(
            name=label.name,
            file=label.file,
            first_line=label.first_line,
            symbol=label.symbol,
            signature=label.signature,
            architecture=self._architecture,
            address=region.address,
            instructions=instructions,
            references=references,
            has_lines=bool(region.lines or self._source_frames(code_id)),
            frames_at=frames_at,
            registers=self._contents.registers.get(code_id, ()),
            modules=self._contents.modules,
        )

    def frames_at(self, code_id: int, offset: int) -> list[Frame]:
        """Outermost first. Empty if no debug information covers the offset."""
        source = self._source_frames(code_id)
        return source.at(offset) if source else []

    @property
    def _architecture(self) -> str:
        start = self._contents.start
        return start.architecture if start else host.MACHINE  # a snapshot of this process

    def _region(self, code_id: int) -> GeneratedCode:
        region = self._contents.code[code_id]
        assert isinstance(region, GeneratedCode)
        return region

    def _read_image(self, image: int) -> _Image:
        return _recent_image(self._contents.images.get(image, b""), threading.get_ident())

    def _read_source_frames(self, code_id: int) -> SourceFrames | None:
        region = self._region(code_id)
        if region.lines or region.inlined:
            return None
        image = self._image(region.image)
        if not (source := image.source_map(region)):
            return None
        code = image.machine_code(region).instructions
        return SourceFrames(region, source, self._labels, code, self._architecture)

    @cached_property
    def _labels(self) -> dict[str, Label]:
        regions = (code for code in self._contents.code.values() if isinstance(code, GeneratedCode))
        labels = (region.label for region in regions)
        return {each.symbol: each for each in labels if each.symbol and each.first_line}
