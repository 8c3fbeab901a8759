"""The limit on formats that list every frame of every stack."""

from collections.abc import Callable, Iterable, Mapping

from jitprof.errors import UsageError
from jitprof.model.call_tree import CallTree, F

MOST_BYTES = 2 * 10**9  # about the most that a protocol buffer may have


def checked_sizes(
    tree: CallTree[F], nodes: Iterable[int], size_of: Callable[[F], int]
) -> Mapping[int, int]:
    """The bytes that each node's stack takes. Raises `UsageError` if `nodes` take too many."""
    sizes = tree.inherit(0, lambda size, node: size + size_of(tree.frames[node]))
    if (whole := sum(map(sizes.__getitem__, nodes))) > MOST_BYTES:
        raise UsageError(
            f"this format lists every frame of every stack, which would take {whole / 1e9:.1f} GB;"
            " choose firefox, html or pstats, or select a part with --from, --to or --thread"
        )
    return sizes
