"""What cProfile dumps and `pstats.Stats` loads. A sampler sees no calls, so samples stand in."""

import marshal
from collections import defaultdict
from collections.abc import Callable
from functools import cache

from jitprof.analysis.options import Options
from jitprof.errors import UsageError
from jitprof.model.call_tree import CallTree, K
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame
from jitprof.reports.exports.marks import TRAILER
from jitprof.reports.exports.names import file_of, line_of, name_of
from jitprof.reports.passes import as_calls

_Key = tuple[str, int, str]
_Call = tuple[_Key | None, _Key]
_Row = tuple[int, int, float, float]
_NO_FILE = "~"
_MARSHAL_VERSION = 4  # which every Python since 3.4 reads


def export(profile: Profile, options: Options) -> bytes:
    if profile.unit == "count":
        raise UsageError(
            "pstats holds only seconds, and these counts have no stated unit; choose another"
            " format, or add a line such as `# rate: 99 Hz` to the file"
        )
    profile = options.apply(profile)
    calls, key_of = CallTree[_Call](), cache(_key)
    nodes = as_calls(profile._tree, calls, key_of, lambda caller, frame: (caller, key_of(frame)))
    seconds = [(nodes[stack._node], stack.seconds) for stack in profile.stacks]
    samples = [(nodes[stack._node], stack.samples) for stack in profile.stacks]

    def rows(key: Callable[[_Call], K]) -> dict[K, _Row]:
        counts, times = calls.totals(samples, key), calls.totals(seconds, key)
        return {each: (int(n), int(n), *times[each]) for each, (_, n) in counts.items()}

    callers: defaultdict[_Key, dict[_Key, _Row]] = defaultdict(dict)
    for (caller, callee), row in rows(lambda call: call).items():
        if caller:
            callers[callee][caller] = row
    stats = {key: (*row, callers[key]) for key, row in rows(lambda call: call[1]).items()}
    # `Stats` refuses a table with no rows.
    empty = {(_NO_FILE, 0, "[no samples]"): (0, 0, 0.0, 0.0, dict[_Key, _Row]())}
    return marshal.dumps(stats or empty, _MARSHAL_VERSION) + TRAILER


def _key(frame: Frame) -> _Key:
    return file_of(frame) or _NO_FILE, line_of(frame.first_line), name_of(frame)
