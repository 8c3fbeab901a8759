"""How jitprof tells its user that something is wrong."""

import os
import sys


class JitprofError(Exception):
    """The base of jitprof's errors. Its message is one line that names the cause."""


class RecordingError(JitprofError, ValueError):
    """A file is not a recording that this jitprof can read or may replace."""


class FileAccessError(JitprofError, OSError):
    """A recording cannot be read or written."""


class UsageError(JitprofError, ValueError):
    """An argument is invalid."""


class StateError(JitprofError, RuntimeError):
    """A call is not allowed in the present state."""


ERROR_STATUS = 2
"""The exit status of a command that ends with a `JitprofError`."""

_IS_FUNCTION = 0x1  # CO_OPTIMIZED

_already_warned: set[str] = set()


def warn_once(message: str, cause: str = "") -> None:
    """Write a message to stderr, once per process whatever its cause. It never raises.

    This avoids `warnings` and `sys.stderr`: they belong to the profiled program, which may turn
    warnings into errors or capture its own output.
    """
    if message in _already_warned:
        return
    _already_warned.add(message)
    try:
        text = f"{message} ({cause})" if cause else message
        line = f"jitprof: {printable(text)}\n".encode()
        if sys.platform == "win32":  # a console takes UTF-8 only through Python's own class for it
            with open(2, "wb", closefd=False) as stderr:
                stderr.write(line)
        else:
            os.write(2, line)
    except OSError:
        return


def mark_as_warned(message: str) -> None:
    """Have `warn_once` skip a message that the user has had in another way."""
    _already_warned.add(message)


class warn_on_failure:
    """A reusable context that swallows an exception, and gives `message` to `warn_once` instead.

    What a signal handler raises, and whatever is not an `Exception`, is the program's and passes.
    """

    def __init__(self, message: str) -> None:
        self._message = message

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception) or is_from_signal_handler(error):
            return False
        warn_once(self._message, f"{type(error).__name__}: {error}")
        return True


class writing:
    """A context that turns an OSError, but for a closed pipe, into "cannot write `target`"."""

    def __init__(self, target: str) -> None:
        self._target = target

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError) and not isinstance(error, JitprofError | BrokenPipeError):
            raise FileAccessError(f"cannot write {self._target}: {error.strerror}") from None


def is_from_signal_handler(error: Exception) -> bool:
    """Whether a signal handler raised it. One is known by having its caller's frame as a local."""
    step = error.__traceback__
    while step:
        frame, step = step.tb_frame, step.tb_next
        if frame.f_back and frame.f_code.co_flags & _IS_FUNCTION:
            for value in frame.f_locals.values():
                arguments = value if type(value) is tuple else [value]
                if any(each is frame.f_back for each in arguments):
                    return True
    return False


def printable(text: str) -> str:
    """`text` with whatever a terminal would obey, or could not encode, written as an escape."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
