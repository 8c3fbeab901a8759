"""What cProfile dumps and `pstats.Stats` loads. A sampler sees no calls, so samples stand in."""

import marshal
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from jitprof.analysis.options import Options
from jitprof.errors import UsageError
from jitprof.model.profile import Frame, Profile
from jitprof.reports.exports.marks import TRAILER
from jitprof.reports.exports.names import file_of, line_of, name_of
from jitprof.reports.html.numbering import Numbers

_Key = tuple[str, int, str]
_NO_FILE = "~"
_MARSHAL_VERSION = 4  # which every Python since 3.4 reads


@dataclass(slots=True)
class _Sums:
    samples: int = 0
    self_seconds: float = 0.0
    total_seconds: float = 0.0

    def row(self) -> tuple[int, int, float, float]:
        return self.samples, self.samples, self.self_seconds, self.total_seconds


def export(profile: Profile, options: Options) -> bytes:
    if profile.unit == "count":
        raise UsageError(
            "pstats holds only seconds, and these counts have no stated unit; choose another"
            " format, or add a line such as `# rate: 99 Hz` to the file"
        )
    stacks = options.apply(profile).stacks
    keys: Numbers[_Key] = Numbers()
    # Stacks share their frames, whose ids are far cheaper to hash than their fields.
    frames = {id(frame): frame for stack in stacks for frame in stack.frames}
    number_of = {identity: keys[_key(frame)] for identity, frame in frames.items()}
    functions = [_Sums() for _ in keys]
    calls: defaultdict[tuple[int, int], _Sums] = defaultdict(_Sums)
    for stack in stacks:
        path = list(map(number_of.__getitem__, map(id, stack.frames)))
        functions[path[-1]].self_seconds += stack.seconds
        if len(path) > 1:
            calls[path[-2], path[-1]].self_seconds += stack.seconds
        # Sets, so that recursion counts once.
        for sums in (
            *map(functions.__getitem__, set(path)),
            *map(calls.__getitem__, set(pairwise(path))),
        ):
            sums.samples += stack.samples
            sums.total_seconds += stack.seconds

    listed = list(keys)
    callers: list[dict[_Key, tuple[int, int, float, float]]] = [{} for _ in keys]
    for (caller, callee), sums in calls.items():
        callers[callee][listed[caller]] = sums.row()
    stats = {key: (*functions[at].row(), callers[at]) for key, at in keys.items()}
    # `Stats` refuses a table with no rows.
    empty = {(_NO_FILE, 0, "[no samples]"): (*_Sums().row(), dict[_Key, int]())}
    return marshal.dumps(stats or empty, _MARSHAL_VERSION) + TRAILER


def _key(frame: Frame) -> _Key:
    return file_of(frame) or _NO_FILE, line_of(frame.first_line), name_of(frame)
