"""Text as other tools get it. They print it raw, so nothing in it may act on a terminal."""

from jitprof.errors import printable
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame


def name_of(frame: Frame) -> str:
    """Never empty."""
    return printable(frame.name).strip() or "[no name]"


def file_of(frame: Frame) -> str:
    """The source file or, failing that, the library."""
    return printable(frame.file or frame.library or "")


def title_of(profile: Profile) -> str:
    """The first recording's command or, failing that, its path."""
    commands = (run.info.get("command") or run.path for run in profile._runs)
    return printable(next(commands, "jitprof"))


def line_of(number: int | None) -> int:
    """0 for none, and for what no source file could have."""
    return number if number and 0 < number < 2**31 else 0
