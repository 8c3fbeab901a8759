"""What cProfile dumps and `pstats.Stats` loads. A sampler sees no calls, so samples stand in."""

import marshal
from collections import defaultdict
from collections.abc import Callable

from jitprof.analysis.options import Options
from jitprof.errors import UsageError
from jitprof.model.call_tree import CallTree, K
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame
from jitprof.reports.exports.marks import TRAILER
from jitprof.reports.exports.names import file_of, line_of, name_of

_Key = tuple[str, int, str]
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
    tree = CallTree[_Key]()
    nodes = profile._tree.rewrite(tree, _key)
    seconds = [(nodes[stack._node], stack.seconds) for stack in profile.stacks]
    samples = [(nodes[stack._node], stack.samples) for stack in profile.stacks]

    def rows(key: Callable[[int], K | None]) -> dict[K, _Row]:
        counts, times = tree.totals(samples, key), tree.self_and_total(seconds, key)
        return {each: (count, count, *times[each]) for each, count in counts.items()}

    def call(node: int) -> tuple[_Key, _Key] | None:
        parent = tree.parents[node]
        return (tree.frames[parent], tree.frames[node]) if parent else None

    callers: defaultdict[_Key, dict[_Key, _Row]] = defaultdict(dict)
    for (caller, callee), row in rows(call).items():
        callers[callee][caller] = row
    stats = {key: (*row, callers[key]) for key, row in rows(tree.frames.__getitem__).items()}
    # `Stats` refuses a table with no rows.
    empty = {(_NO_FILE, 0, "[no samples]"): (0, 0, 0.0, 0.0, dict[_Key, _Row]())}
    return marshal.dumps(stats or empty, _MARSHAL_VERSION) + TRAILER


def _key(frame: Frame) -> _Key:
    return file_of(frame) or _NO_FILE, line_of(frame.first_line), name_of(frame)
