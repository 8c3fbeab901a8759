"""Python's file objects that write this process's perf map, and may have buffered entries."""

import gc
import io
from contextlib import suppress


def flush_files_named(path: str) -> None:
    """Flush every file object that was opened with this path. It goes through the whole heap."""
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            # It may be closed or detached, or the stop may have interrupted a write to it.
            with suppress(AttributeError, OSError, RuntimeError, ValueError):
                if each.name == path:
                    each.flush()
