"""The calling thread's stack, now."""

from dataclasses import replace

from jitprof._native import ffi, lib
from jitprof.core.native_calls import integer
from jitprof.model.stacks import Frame
from jitprof.recording.contents import Contents
from jitprof.symbols.libraries import NativeNames
from jitprof.symbols.stacks import only_stack

lib.jp_cpython_install()

_native_names = NativeNames()


def dump_stack(depth: int | None = None, lines: bool = True) -> tuple[Frame, ...]:
    """This thread's frames of every kind, root first, ending with the caller's.

    `depth` keeps only that many of the innermost. Without `lines`, every `line` is None.
    """
    if depth is not None:
        depth = integer(depth, "the depth", least=0)
    size = ffi.new("size_t *")
    records = lib.jp_snapshot_records(size)
    if not records:
        raise MemoryError
    contents = Contents()
    data = ffi.buffer(records, size[0])[:]
    lib.jp_snapshot_free(records)
    contents.add_records(data, start=0)
    contents.info["interpreter_code"] = str(lib.jp_cpython_library_id())
    contents.add_symbols(_native_names.find_missing(contents))

    frames = only_stack(contents)
    own_file = dump_stack.__code__.co_filename  # an import hook may spell it unlike `__file__`
    own = [index for index, frame in enumerate(frames) if frame.file == own_file]
    frames = frames[: own[-1]] if own else frames
    if depth is not None:
        frames = frames[max(0, len(frames) - depth) :]
    return frames if lines else tuple(replace(frame, line=None) for frame in frames)
