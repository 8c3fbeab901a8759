"""Sharing out a thread's CPU time among nested compiles and their phases, each instant once."""

import enum
import itertools
import threading
from time import monotonic_ns, thread_time_ns, time_ns

from jitprof._native import lib
from jitprof.base.labels import Label
from jitprof.recording.compiles import Compile, Trait, pack_compile
from jitprof.recording.constants import Tag

SET_UP = Label("[Numba's set-up]")
# Numba checks that it is set up before every compile, so short spans are left out.
_SHORTEST_SET_UP_NS = 5_000_000

_ids = itertools.count(1)


class Phase(enum.IntEnum):
    """In the order of a compile's record."""

    TYPING = 0
    LOWERING = 1
    LLVM = 2
    OTHER = 3


class Span:
    """A compile that is under way."""

    def __init__(self, label: Label, traits: Trait) -> None:
        self.label = label
        self.traits = traits
        self.id = next(_ids)
        self.started_ns = time_ns()
        self.monotonic_start_ns = monotonic_ns()
        self.cpu_ns = [0] * len(Phase)
        self.phase = Phase.OTHER
        self.awaits_pipeline = False
        """Whether the next run of Numba's passes is this compile, rather than one nested in it."""
        self.cache_obstacle = ""
        self.lock_depth = 0
        """How often the thread held the compiler lock at the start. It ends below that depth."""


class Timeline(threading.local):
    """A thread's open spans, outermost first. CPU time goes to the last one's phase."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.lock_depth = 0
        self._charged_until = 0

    def open(self, label: Label, traits: Trait) -> Span:
        """Begin a compile, nested in any that is open."""
        self._charge()
        if self.spans:
            traits |= self.spans[-1].traits & Trait.OWN_RECOMPILE
        span = Span(label, traits)
        span.lock_depth = self.lock_depth
        self.spans.append(span)
        return span

    def close(self, span: Span) -> None:
        """End `span`, and record it with any inner spans that an exception has left open."""
        self._charge()
        while span in self.spans:
            self._record(self.spans.pop())

    def enter_phase(self, span: Span, phase: Phase) -> None:
        """Count a span's time from now on towards this phase."""
        if span.phase is not phase:
            self._charge()
            span.phase = phase

    def _charge(self) -> None:
        now = thread_time_ns()
        if self.spans:
            span = self.spans[-1]
            span.cpu_ns[span.phase] += max(0, now - self._charged_until)  # a fork resets the clock
        self._charged_until = now

    def _record(self, span: Span) -> None:
        if Trait.SET_UP in span.traits and sum(span.cpu_ns) < _SHORTEST_SET_UP_NS:
            if self.spans:
                self.spans[-1].cpu_ns[Phase.OTHER] += sum(span.cpu_ns)
            return
        callers = (each.id for each in reversed(self.spans) if Trait.SET_UP not in each.traits)
        label = span.label
        typing, lowering, llvm, other = span.cpu_ns
        record = Compile(
            id=span.id,
            parent=next(callers, 0),
            thread_id=threading.get_native_id(),
            traits=span.traits,
            started_ns=span.started_ns,
            wall_ns=monotonic_ns() - span.monotonic_start_ns,
            typing_ns=typing,
            lowering_ns=lowering,
            llvm_ns=llvm,
            other_ns=other,
            first_line=label.first_line or 0,
            name=label.name,
            file=label.file or "",
            signature=label.signature or "",
            cache_obstacle=span.cache_obstacle,
        )
        payload = pack_compile(record)
        lib.jp_recorder_add(Tag.COMPILE, payload, len(payload))


timeline = Timeline()
