"""The sampled functions that only debug information names."""

from jitprof.recording.contents import Contents, GeneratedCode
from jitprof.sources.sampled_files import Place
from jitprof.symbols.frames import FrameResolver


def inlined_places(contents: Contents) -> set[Place]:
    """The place of each frame in generated code. It imports too much for a program's exit."""
    frames_at = FrameResolver(contents).frames_at
    return {
        Place(frame.file or "", frame.name, frame.first_line or 0, frame.line or 0)
        for code_id, offsets in contents.nodes.offsets().items()
        if isinstance(contents.code.get(code_id), GeneratedCode)
        for offset in offsets
        for frame in frames_at(code_id, offset)
    }
