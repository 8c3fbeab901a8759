"""The rewrites. Each takes a `Draft`, and gives a new one, or None if it has nothing to change."""

from collections.abc import Callable
from typing import NamedTuple

from jitprof.tuning.draft import Draft
from jitprof.tuning.rewrites import buffers, indices, loop_order, options, powers, scalars, threads

_STRIDES = "strided_access", "noncontiguous"


class Rewrite(NamedTuple):
    name: str
    apply: Callable[[Draft], Draft | None]
    causes: tuple[str, ...]
    """Those that suggest it."""
    replaces: str = ""
    """Rewrites with the same word here are alternatives."""

    @property
    def is_usual(self) -> bool:
        """Whether it is worth a trial wherever it applies, since it seldom does so in vain."""
        return not {"temporary_arrays", "math_call", *_STRIDES}.isdisjoint(self.causes)


UNSIGNED = Rewrite("unsigned indices", indices.unsigned, ("wraparound",))
ERROR_MODEL = Rewrite('error_model="numpy"', options.error_model, ("division_check",))
REASSOC = Rewrite("fastmath reassoc", options.reassoc, ("reduction_order",))
BOUNDS = Rewrite("no boundscheck", options.no_bounds_check, ("bounds_check",))
PRANGE = Rewrite("prange", threads.parallel, ())
CACHE = Rewrite("cache=True", options.cache, ())

REWRITES = (
    Rewrite("scalars for short arrays", scalars.unrolled, ("temporary_arrays",), "scalars"),
    Rewrite("scalar loops", scalars.looped, ("temporary_arrays",), "scalars"),
    Rewrite("buffer before the loop", buffers.hoisted, ("temporary_arrays",)),
    Rewrite("cheaper powers", powers.cheaper, ("math_call",)),
    Rewrite("loop order", loop_order.swapped, _STRIDES, "order"),
    Rewrite("loop order, split", loop_order.split_and_swapped, _STRIDES, "order"),
    Rewrite("outer loop inside", loop_order.outer_inside, ("recurrence", "short_loop"), "order"),
    Rewrite("constant length", indices.constant_length, ("short_loop",), "order"),
    Rewrite(
        "local accumulator", buffers.local_sum, ("false_sharing", "reduction_order", "aliasing")
    ),
    Rewrite("contiguous signature", options.contiguous_signature, ("noncontiguous",), "layout"),
    Rewrite("contiguous copy", buffers.contiguous_copy, ("noncontiguous",), "layout"),
    PRANGE,
    Rewrite("interleaved prange", threads.interleaved, ("imbalance",)),
    UNSIGNED,
    BOUNDS,
    ERROR_MODEL,
    REASSOC,
    Rewrite("fastmath nnan", options.no_nans, ("reduction_order",)),
    Rewrite("fastmath contract", options.contract, ("recurrence",)),
    Rewrite("fastmath arcp", options.reciprocals, ("division_check",)),
    CACHE,
)
"""In the order in which they are applied."""

FOR_VECTORS = UNSIGNED, BOUNDS, ERROR_MODEL, REASSOC
"""A loop may need all of these before any of them gains."""
