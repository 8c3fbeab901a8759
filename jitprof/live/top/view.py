"""What `top` draws: a pure function of a snapshot, the view's state and the screen's size."""

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from rich.text import Text

from jitprof.analysis.memory_sites import margin_of, margin_text, size_text
from jitprof.analysis.places import place
from jitprof.live.top.aggregator import Snapshot
from jitprof.live.top.sums import Site
from jitprof.reports.layout import BARS_IN_ASCII, coloured, cut, percent, text
from jitprof.reports.tables import Column, table
from jitprof.reports.views.flat import NAME_COLUMNS

_PLAIN_ROWS = 15
_WIDTH_FOR_KINDS = 100
_TREND_CELLS = 20
_BARS = "▁▂▃▄▅▆▇█"
# A change of less than this share of the memory fills less than the bars' height.
_FLAT_TREND = 0.05
# Serving a client takes a little CPU time, even in an idle process.
_IDLE_SHARE = 0.02


class Order(enum.Enum):
    """The values are the columns' titles."""

    SELF = "self"
    TOTAL = "total"
    ALL_SELF = "all self"
    ALL_TOTAL = "all total"


@dataclass(frozen=True)
class ViewState:
    order: Order = Order.SELF
    by_line: bool = False
    is_paused: bool = False

    def after(self, key: str) -> "ViewState":
        """The state after that key is pressed."""
        orders = list(Order)
        if key == "s":
            return replace(self, order=orders[(orders.index(self.order) + 1) % len(orders)])
        if key == "l":
            return replace(self, by_line=not self.by_line)
        return replace(self, is_paused=not self.is_paused) if key in "p " else self


def screen(
    snapshot: Snapshot, state: ViewState, width: int, height: int, has_bars: bool
) -> list[Text]:
    """Exactly `height` lines."""
    lines = list(_header(snapshot, width, has_bars, state.is_paused))
    room = height - len(lines) - 1
    rows_each = room // 3 - 2
    below = []
    if rows_each > 0:
        below = [*_threads(snapshot, rows_each, width), *_holders(snapshot, rows_each, width)]
    for line in () if has_bars else below:
        line.plain = line.plain.translate(BARS_IN_ASCII)
    lines += _ranking(snapshot, state, list(Order), room - len(below) - 2, width)
    lines = [*lines, *[Text()] * height][: height - 1 - len(below)]
    return [*lines, *below, _footer(state)]


@dataclass(frozen=True)
class PlainView:
    """A snapshot as plain text, for a pipe."""

    snapshot: Snapshot

    def draw(self, width: int | None) -> Iterator[Text]:
        snapshot, orders = self.snapshot, [Order.SELF, Order.TOTAL]
        yield from _header(snapshot, width, has_bars=False, is_paused=False)
        yield from _ranking(snapshot, ViewState(), orders, _PLAIN_ROWS, width)
        yield from _ranking(snapshot, ViewState(by_line=True), orders, _PLAIN_ROWS, width)
        yield from _threads(snapshot, _PLAIN_ROWS, width)
        yield from _holders(snapshot, _PLAIN_ROWS, width)


def _header(
    snapshot: Snapshot, width: int | None, has_bars: bool, is_paused: bool
) -> Iterator[Text]:
    recent, watched = snapshot.recent, timedelta(seconds=round(snapshot.whole.elapsed))
    tail = Text.assemble(f"  pid {snapshot.pid}, watched for {watched}")
    if is_paused:
        tail.append("  ").append(" paused ", "reverse")
    command = text(snapshot.command, "bold")
    yield (cut(command, max(12, width - tail.cell_len)) if width else command) + tail

    cpu = f"{recent.cpu_seconds / recent.elapsed if recent.elapsed else 0:.0%}"
    span = f" in the last {recent.elapsed:.1f} s, with {recent.samples:,} samples"
    yield _labelled("CPU", text(cpu), text(span, "dim"))
    yield _labelled("States", _states(snapshot))
    if snapshot.resident:
        yield _labelled("Memory", *_memory(snapshot.resident, has_bars))


def _labelled(label: str, *parts: Text) -> Text:
    return Text.assemble(text(f"{label:8}", "bold"), *parts)


def _states(snapshot: Snapshot) -> Text:
    recent = snapshot.recent
    if snapshot.error_message:
        return text(snapshot.error_message, "yellow")
    if not recent.elapsed:
        return text("waiting for the first samples", "dim")
    if not recent.samples:
        is_idle = recent.cpu_seconds <= _IDLE_SHARE * recent.elapsed
        idle = "the process is idle; --mode wall shows where it waits"
        unsampled = "no samples: it does little, or runs only in short bursts"
        return text(idle if is_idle else unsampled, "yellow")
    ranked = sorted(recent.states.items(), key=lambda item: -item[1])
    shares = (coloured(f"{name} {percent(time, recent.seconds)}", name) for name, time in ranked)
    return Text("  ").join(shares)


def _memory(resident: Sequence[tuple[float, int]], has_bars: bool) -> Iterator[Text]:
    (began, first), (now, last) = resident[0], resident[-1]
    yield text(f"{size_text(last)} resident")
    if now > began:
        change = f"{'-+'[last > first]}{size_text(abs(last - first))}"
        span = f"{now - began:.0f}" if now - began >= 1 else f"{now - began:.1g}"
        yield text(f", {'steady' if last == first else change} in {span} s", "dim")
    if has_bars:
        step = -(-len(resident) // _TREND_CELLS)
        sizes = [size for _, size in resident[::-step]][::-1]
        least = min(sizes)
        spread = max(max(sizes) - least, _FLAT_TREND * last)
        bars = (_BARS[round((size - least) / spread * (len(_BARS) - 1))] for size in sizes)
        yield text(f"  {''.join(bars)}", "cyan")


def _ranking(
    snapshot: Snapshot, state: ViewState, orders: list[Order], rows: int, width: int | None
) -> Iterator[Text]:
    recent, whole = (
        each.lines if state.by_line else each.functions
        for each in (snapshot.recent, snapshot.whole)
    )
    columns = {
        Order.SELF: (recent.own, snapshot.recent.seconds),
        Order.TOTAL: (recent.total, snapshot.recent.seconds),
        Order.ALL_SELF: (whole.own, snapshot.whole.seconds),
        Order.ALL_TOTAL: (whole.total, snapshot.whole.seconds),
    }
    has_all = Order.ALL_SELF in orders
    sites = {**whole.total, **recent.total} if has_all else recent.total
    if not sites:
        return
    deciding = [columns[each][0] for each in (state.order, *orders)]
    hottest = sorted(sites, key=lambda site: [-each.get(site, 0.0) for each in deciding])
    has_kinds = width is None or width >= _WIDTH_FOR_KINDS

    def row(site: Site) -> list[Text]:
        function, line = site
        shares = (
            text(
                percent(columns[each][0].get(site, 0.0), columns[each][1]),
                "" if each is state.order else "dim",
            )
            for each in orders
        )
        return [
            *shares,
            coloured(function.name, function.kind),
            *[text(function.kind, "dim")] * has_kinds,
            text(place(function.file, line, function.library), "" if state.by_line else "dim"),
        ]

    name, kind, location = NAME_COLUMNS
    titles = [
        *(Column(each.value, numeric=True) for each in orders),
        name,
        *[kind] * has_kinds,
        location._replace(title="line") if state.by_line else location,
    ]
    yield Text()
    yield from table(titles, [row(site) for site in hottest[: max(rows, 1)]], width)


def _threads(snapshot: Snapshot, rows: int, width: int | None) -> Iterator[Text]:
    recent = snapshot.recent
    if not recent.running or not recent.elapsed:
        return
    hottest = dict(sorted(recent.by_thread, key=recent.by_thread.__getitem__))
    busiest = sorted(recent.running, key=lambda thread: -recent.running[thread])
    more = f" ({len(busiest) - rows:,} more)" if len(busiest) > rows else ""
    columns = [
        Column("running" if snapshot.has_waits else "CPU", numeric=True),
        Column("id", numeric=True),
        Column(f"thread{more}"),
        Column("hottest function"),
    ]
    cells = [
        [
            text(percent(recent.running[thread], recent.elapsed)),
            text(str(thread[0]), "dim"),
            text(thread[1]),
            coloured(hottest[thread].name, hottest[thread].kind),
        ]
        for thread in busiest[:rows]
    ]
    yield Text()
    yield from table(columns, cells, width)


def _holders(snapshot: Snapshot, rows: int, width: int | None) -> Iterator[Text]:
    if not snapshot.holders:
        return
    columns = [
        *(Column(x, numeric=True) for x in ("holds", "margin")),
        Column("heap"),
        *NAME_COLUMNS[::2],
    ]
    cells = [
        [
            text(size_text(each.end_bytes)),
            text(margin_text(margin_of(each.margins, "end_bytes")), "dim"),
            text(each.heap, "dim"),
            coloured(each.function, each.kind),
            text(place(each.file, each.line, each.library), "dim"),
        ]
        for each in snapshot.holders[:rows]
    ]
    yield Text()
    yield from table(columns, cells, width)


def _footer(state: ViewState) -> Text:
    keys = {
        "q": "quit",
        "p": "resume" if state.is_paused else "pause",
        "l": "functions" if state.by_line else "lines",
        "s": f"sort: {state.order.value}",
    }
    parts = [Text.assemble((f" {key} ", "reverse"), f" {does}") for key, does in keys.items()]
    return Text("  ").join([*parts, text("all: since top began", "dim")])
