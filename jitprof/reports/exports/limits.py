"""The checks that a profile fits in a format."""

from collections.abc import Callable, Iterable, Sequence

from jitprof.errors import RecordingError, UsageError
from jitprof.model.call_tree import CallTree, F
from jitprof.model.profile import Profile
from jitprof.reports.timelines import NS_PER_UNIT

MOST_BYTES = 2 * 10**9  # about the most that a protocol buffer may have
_MOST_NS = 9e18  # which 64 bits hold


def check_length(profile: Profile) -> None:
    """Raises `RecordingError` if the profile's time does not fit in 64 bits of nanoseconds."""
    if profile.seconds * NS_PER_UNIT[profile.unit] > _MOST_NS:
        length = f"{profile.seconds:.3g} {'s of ' * (profile.unit == 'seconds')}samples"
        raise RecordingError(f"{length} is more than this format holds")


def checked_sizes(
    tree: CallTree[F], nodes: Iterable[int], size_of: Callable[[F], int]
) -> Sequence[float]:
    """The bytes that each node's stack takes. Raises `UsageError` if they take too many."""
    sizes = tree.path_sums(nodes, size_of)
    if (whole := sum(sizes)) > MOST_BYTES:
        raise UsageError(
            f"this format lists every frame of every stack, which would take {whole / 1e9:.1f} GB;"
            " choose firefox, html or pstats, or select a part with --from, --to or --thread"
        )
    return sizes
