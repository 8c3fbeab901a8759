"""The one base of all shares, and times in which that part is kept apart."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import not_
from typing import Any, NamedTuple, TypeVar

from rich.text import Text

from jitprof.analysis.folding import ADAPTING, COMPILING, IMPORTING
from jitprof.analysis.options import Options
from jitprof.analysis.running import overhead_of, overheads_of, running, seconds_by_overhead
from jitprof.model.call_tree import CallTree, F, NodeColumn
from jitprof.model.profile import Function, Profile, Unit
from jitprof.model.stacks import Stack
from jitprof.reports.layout import amount, percent, text, with_unit
from jitprof.reports.tables import Column, numeric_columns, table

K = TypeVar("K", bound=Hashable)


class TimeRow(NamedTuple):
    """A row for `WithShares.table`."""

    running: Sequence[Text]
    """Its running time, and then shares."""
    apart_seconds: float
    others: Sequence[Text]


@dataclass(frozen=True, kw_only=True)
class WithShares:
    """A view whose percentages are all of `run_seconds`."""

    seconds: float
    """All the sampled time: the sum of the next four."""
    run_seconds: float
    compiling_seconds: float
    importing_seconds: float
    adapter_seconds: float
    """What jitprof took to start, to stop and to follow the runtimes."""
    unit: Unit
    _base: str

    def heading(self) -> Iterator[Text]:
        """The lines that name the base, and what is not in it."""
        yield text(f"Shares are of {self._base}")
        apart = {"compiling": self.compiling_seconds, "importing": self.importing_seconds}
        apart["jitprof"] = self.adapter_seconds
        if parts := [f"{with_unit(x, self.unit)} {name}" for name, x in apart.items() if x]:
            yield text(f"Not counted: {', '.join(parts)}; see --all", "dim")

    def share(self, run_seconds: float) -> str:
        """Some of the running time as a percentage."""
        return percent(run_seconds, self.run_seconds)

    def cells(self, run_seconds: float, style: str = "") -> list[Text]:
        """Two cells: some of the running time, and its share."""
        return [text(amount(run_seconds, self.unit), style), text(self.share(run_seconds), style)]

    def table(
        self,
        shares: Sequence[str],
        others: Sequence[Column],
        rows: Sequence[TimeRow],
        width: int | None,
    ) -> Iterator[Text]:
        """With those titles for shares. Time that is not running time gets a column, if any."""
        apart = [amount(x, self.unit) if (x := row.apart_seconds) > 1e-9 else "" for row in rows]
        has_apart = any(apart)
        columns = numeric_columns(self.unit, *shares, *(["uncounted"] if has_apart else []))
        cells = [
            [*row.running, *([text(seconds, "magenta")] if has_apart else []), *row.others]
            for row, seconds in zip(rows, apart, strict=True)
        ]
        return table([*columns, *others], cells, width)


def base_of(profile: Profile) -> dict[str, Any]:
    """The fields of `WithShares` for an unfolded profile."""
    seconds = seconds_by_overhead(compress(profile.stacks, overheads_of(profile)))
    seconds[None] = running(profile).seconds
    selected = "selected " * bool(profile._selection and any(profile._selection.flags()))
    if profile.unit == "count":
        base = f"a {selected}count of {amount(seconds[None], 'count')}"
    else:
        waits = ", with each thread's waits" * profile._has_waits
        base = f"the {selected}running time, {seconds[None]:.3f} s{waits}"
    return {
        "seconds": profile.seconds,
        "run_seconds": seconds[None],
        "compiling_seconds": seconds[COMPILING],
        "importing_seconds": seconds[IMPORTING],
        "adapter_seconds": seconds[ADAPTING],
        "unit": profile.unit,
        "_base": base,
    }


class Times(NamedTuple):
    self_seconds: float = 0.0
    total_seconds: float = 0.0
    run_self_seconds: float = 0.0
    run_total_seconds: float = 0.0
    """These two are the parts of the first two that are running time."""


@dataclass(frozen=True, slots=True)
class TimedFunction(Function):
    """A function with all four of `Times`."""

    run_self_seconds: float
    run_total_seconds: float


class Weights(NamedTuple):
    """Pairs of a node and its seconds. A node may come more than once."""

    running: Sequence[tuple[int, float]]
    apart: Sequence[tuple[int, float]]

    @classmethod
    def of(cls, rows: Iterable[tuple[Stack, int, float]]) -> "Weights":
        """From each unfolded stack, a node of any tree that stands for it, and seconds."""
        parts: tuple[list[tuple[int, float]], ...] = [], []
        for stack, node, seconds in rows:
            parts[overhead_of(stack) is not None].append((node, seconds))
        return cls(*parts)

    def moved(self, nodes: NodeColumn) -> "Weights":
        """The same seconds at the nodes that these give."""
        return Weights(*([(nodes[node], seconds) for node, seconds in part] for part in self))

    def times(self, tree: CallTree[F], key: Callable[[F], K | None]) -> dict[K, Times]:
        """By `key(frame)`, as `CallTree.totals` sums them."""
        found = {x: Times(*its, *its) for x, its in tree.totals(self.running, key).items()}
        for each, (own, total) in tree.totals(self.apart, key).items():
            *_, run_own, run_total = found.get(each, Times())
            found[each] = Times(own + run_own, total + run_total, run_own, run_total)
        return found


def weights_of(
    profile: Profile, options: Options, stacks: Sequence[Stack] | None = None
) -> Weights:
    """All stacks of an unfolded profile, or some, at the nodes that `options` show.

    An abridged view of no one function has only the running time, if there is any.
    """
    overheads = overheads_of(profile) if stacks is None else list(map(overhead_of, stacks))
    stacks = profile.stacks if stacks is None else stacks
    run, apart = (list(compress(stacks, chosen)) for chosen in (map(not_, overheads), overheads))
    if options.abridged and options.function is None and run:
        apart = []

    def weighted(part: list[Stack]) -> list[tuple[int, float]]:
        return list(zip(options.nodes(profile, part), [x.seconds for x in part], strict=True))

    return Weights(weighted(run), weighted(apart))
