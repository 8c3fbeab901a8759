"""Opening recordings, and the files of other profilers, as a `Profile`."""

import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from operator import attrgetter

from jitprof.base.variants import shown_name
from jitprof.errors import FileAccessError, RecordingError, UsageError
from jitprof.loading.ambiguity import ambiguous_in
from jitprof.loading.foreign.imported import NO_ID, Imported, check_units, is_imported
from jitprof.loading.foreign.times import within
from jitprof.loading.local_symbols import LocalSymbols
from jitprof.loading.memory_merging import Part, merged_allocations
from jitprof.loading.runs import run_of
from jitprof.loading.same_code import with_same_code_merged
from jitprof.loading.spellings import Spellings
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Profile, Run
from jitprof.model.sampled_code import CodeSamples, Place
from jitprof.model.selection import EVERYTHING, Selection, checked_selection
from jitprof.model.stacks import WAITING_STATES, Frame, Stack
from jitprof.model.timeline import ThreadSamples
from jitprof.recording.constants import Tag
from jitprof.recording.contents import Contents, is_foreign, parse, read_file, start_of
from jitprof.recording.earlier import replaced_by
from jitprof.recording.family import children_of
from jitprof.recording.limits import Expansion, LimitError
from jitprof.recording.nodes import RecordedNodes
from jitprof.recording.validation import check_limits
from jitprof.symbols.aggregation import Aggregation
from jitprof.symbols.stacks import StackResolver, own_resolver

_SAMPLE_TAGS = Tag.NODES, Tag.LEAVES, Tag.SAMPLES, Tag.LEAF_SAMPLES, Tag.SYMBOLS, Tag.MEMORY


def load(
    *paths: str | os.PathLike[str],
    start: float | None = None,
    end: float | None = None,
    threads: Iterable[str | int] | None = None,
    pids: Iterable[int] | None = None,
    states: Iterable[str] | None = None,
    children: bool = True,
) -> Profile:
    """The profile in one recording, or the sum of several.

    `start` and `end` are seconds from the start of the earliest recording. `threads` holds names or
    ids. Only the samples that meet all five are kept. Folded stacks and vmprof files open too.
    With `children`, the first recording of a run with subprocesses brings the others along.
    """
    if not paths:
        raise UsageError("name at least one recording to load")
    selection = checked_selection(start, end, threads, pids, states)
    given = dict.fromkeys(_distinct(paths))
    # `FOLDER/*` matches the recordings that were kept from the run before, too.
    earlier = dict.fromkeys(path for path in given if replaced_by(path) in given)
    named = [path for path in given if path not in earlier]
    found = [child for path in named if children for child in children_of(path)]
    brought = list(_distinct([*named, *found]))[len(named) :]
    profile = profile_of(_read(named, brought), selection)
    unnamed = set(brought)
    runs = [replace(run, is_named=run.path not in unnamed) for run in profile._runs]
    if earlier and runs:
        others = f" (and {len(earlier) - 1} more)" if len(earlier) > 1 else ""
        note = f"{next(iter(earlier))}{others} is of the run before, and is left out"
        runs[0] = replace(runs[0], warnings=(*runs[0].warnings, note))
    return replace(profile, _runs=tuple(runs))


def _check_foreign_head(head: bytes, path: str) -> None:
    from jitprof.loading.foreign import formats  # slow to import, and seldom needed

    formats.check_head(head, path)


def _read_foreign(data: bytes, path: str, tree: CallTree[Frame], expansion: Expansion) -> Imported:
    from jitprof.loading.foreign import formats

    return formats.read(data, path, tree, expansion)


def _read(named: list[str], brought: list[str]) -> Iterator[tuple[str, bytes]]:
    for path in named:
        yield path, read_file(path, _check_foreign_head)
    for path in brought:
        with suppress(FileAccessError):  # it was empty, and its process has just removed it
            yield path, read_file(path)


def profile_of(
    recordings: Iterable[tuple[str, bytes]], selection: Selection = EVERYTHING
) -> Profile:
    """As `load`, from pairs of a path and its bytes. Raises `JitprofError`."""
    recordings = list(recordings)
    ambiguous = ambiguous_in(_code_of(recordings)) if recordings[1:] else None
    starts = [_start_of_any(*each, selection) for each in recordings if selection.has_range]
    loader = _Loader(selection, ambiguous, starts)
    for path, data in recordings:
        with _naming(path):
            (loader.add_foreign if is_foreign(data) else loader.add)(path, data)
    return with_same_code_merged(loader.profile())


def sampled_stacks(contents: Contents) -> list[Stack]:
    """The stacks of this process's own recording, to which no limit applies."""
    contents.ambiguous = ambiguous_in([contents])
    with closing(own_resolver(contents)) as resolver:
        return Aggregation(resolver).stacks()


def _code_of(recordings: Iterable[tuple[str, bytes]]) -> Iterator[Contents]:
    """Each recording without its samples, and with its files spelled as the loader will."""
    spellings = Spellings()
    for path, data in recordings:
        if not is_foreign(data):
            contents = parse(data, path, skip=_SAMPLE_TAGS)
            spellings.unify(contents)
            yield contents


class _Loader:
    """Adds the selected part of one file after another to one call tree."""

    def __init__(
        self, selection: Selection, ambiguous: frozenset[Hashable] | None, starts_ns: list[int]
    ) -> None:
        """`ambiguous` is that of all the recordings, or None if there is only one.

        A selected range counts from the earliest of `starts_ns`.
        """
        self._selection, self._ambiguous = selection, ambiguous
        self._expansion, self._local_symbols = Expansion(), LocalSymbols()
        self._spellings = Spellings()
        self._tree, self._places = CallTree[Frame](), CallTree[Place]()
        self._stacks: list[Stack] = []
        self._runs: list[Run] = []
        self._memory: list[Part] = []
        self._code_samples: list[CodeSamples] = []
        self._thread_samples: list[ThreadSamples] = []
        self._imported_samples: list[ThreadSamples] = []
        self._has_untimed = False
        self._pids_seen: set[int] = set()
        self._states_seen: set[str] = set()
        self._threads_seen: dict[tuple[int, str], None] = {}
        self._earliest_ns, self._latest_ns = min(starts_ns, default=0), 0
        self._has_start = bool(starts_ns)

    def add(self, path: str, data: bytes) -> None:
        contents, selection = parse(data, path), self._selection
        assert contents.start is not None
        self._expansion.grow(len(data))
        check_limits(contents, self._expansion)
        pid, _, started_ns, _ = contents.start
        self._pids_seen.add(pid)
        self._cover(started_ns, contents.progress.elapsed_ns)
        if not selection.has_process(pid):
            return
        names = {batch.thread: contents.thread_name(batch.thread) for batch in contents.batches}
        self._threads_seen.update(dict.fromkeys(names.items()))
        threads = {thread for thread, name in names.items() if selection.has_thread(thread, name)}
        if selection.threads and not threads:
            return
        span = selection.span(started_ns - self._earliest_ns)
        contents.batches = [batch for batch in contents.batches if batch.thread in threads]
        if selection.threads:
            contents.compiles = [each for each in contents.compiles if each.thread_id in threads]

        self._spellings.unify(contents)
        ambiguous = ambiguous_in([contents]) if self._ambiguous is None else self._ambiguous
        contents.ambiguous = ambiguous
        contents.compiles = [
            each._replace(name=shown_name(each.name, ambiguous)) for each in contents.compiles
        ]
        self._local_symbols.add_to(contents)
        resolver = StackResolver(contents, self._tree, self._places, self._expansion)
        sums = Aggregation(resolver, span, selection.states)
        self._states_seen |= sums.states_seen
        if not selection.has_state("compiler"):
            contents.compiles = []
        stacks = sums.stacks()
        if selection.has_range and not (stacks or span.overlap(0, contents.progress.elapsed_ns)):
            return
        self._stacks += stacks
        self._code_samples += sums.code_samples()
        self._thread_samples += sums.thread_samples(started_ns)
        self._runs.append(run_of(path, contents, sums, span, selection.is_partial))
        self._memory.append((self._runs[-1], list(sums.allocations())))
        # Generated code keeps `contents` alive, and needs none of these.
        contents.nodes = RecordedNodes()
        contents.forget_samples()
        resolver.close()

    def add_foreign(self, path: str, data: bytes) -> None:
        imported = _read_foreign(data, path, self._tree, self._expansion)
        selection = self._selection
        _check_selection(imported, selection)
        started_ns = _started_ns(imported)
        if started_ns:
            self._cover(started_ns, round(imported.run.duration * 1e9))
        self._pids_seen.update(each.pid for each in imported.stacks)
        self._threads_seen.update({(x.thread_id, x.thread_name): None for x in imported.stacks})
        if selection.has_range:
            imported = within(imported, selection.span(started_ns - self._earliest_ns))

        def is_chosen(stack: Stack) -> bool:
            is_of_process = selection.has_process(stack.pid)
            return is_of_process and selection.has_thread(stack.thread_id, stack.thread_name)

        stacks = sorted(filter(is_chosen, imported.stacks), key=attrgetter("seconds"), reverse=True)
        self._states_seen.update(each.state for each in stacks)
        stacks = [each for each in stacks if selection.has_state(each.state)]
        if not stacks and (selection.is_partial or selection.pids or selection.has_range):
            return
        self._stacks += stacks
        running = sum((each.seconds for each in stacks if each.state not in WAITING_STATES), 0.0)
        self._runs.append(replace(imported.run, cpu_seconds=running))
        self._has_untimed |= imported.thread_samples is None
        self._imported_samples += (
            each._replace(started_ns=started_ns).in_states(selection.states)
            for each in imported.thread_samples or ()
            if is_chosen(each.stacks[0])
        )

    def _cover(self, started_ns: int, elapsed_ns: int) -> None:
        self._earliest_ns = min(started_ns, self._earliest_ns) if self._has_start else started_ns
        self._latest_ns = max(self._latest_ns, started_ns + elapsed_ns)
        self._has_start = True

    def profile(self) -> Profile:
        self._selection.check_found(self._pids_seen, self._threads_seen, self._states_seen)
        check_units(self._runs)
        allocations = merged_allocations(self._memory)
        if self._selection.has_range and not (self._stacks or allocations):
            raise self._selection.refuse_as_empty((self._latest_ns - self._earliest_ns) * 1e-9)
        # Two files may share a thread, which must be timed whole or not at all.
        if not self._has_untimed:
            self._thread_samples += self._imported_samples
        thread_samples = tuple(
            each._replace(started_ns=each.started_ns - self._earliest_ns)
            for each in self._thread_samples
        )
        stacks = _merged(self._stacks) if len(self._runs) > 1 else self._stacks
        return Profile(
            tuple(stacks),
            # A file with no date must not move the start that the others count from.
            tuple(
                replace(run, started=run.started or self._earliest_ns * 1e-9)
                if is_imported(run)
                else replace(run, _began_ns=run._began_ns - self._earliest_ns)
                for run in self._runs
            ),
            tuple(self._code_samples),
            thread_samples,
            self._selection,
            allocations,
        )


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        raise RecordingError(f"{path} {error}") from None


def _start_of_any(path: str, data: bytes, selection: Selection) -> int:
    if not is_foreign(data):
        return start_of(data, path).wall_ns
    with _naming(path):
        imported = _read_foreign(data, path, CallTree(), Expansion())
    _check_selection(imported, selection)
    return _started_ns(imported)


def _started_ns(imported: Imported) -> int:
    return round(imported.run.started * 1e9)


def _check_selection(imported: Imported, selection: Selection) -> None:
    path, kind = imported.run.path, imported.run.clock
    if selection.has_range and imported.thread_samples is None:
        raise UsageError(
            f"no time range can be chosen from {path}: this {kind} file does not say at what time"
            " of the run each sample was taken"
        )
    if selection.pids and imported.run.pid == NO_ID:
        raise UsageError(f"no process can be chosen from {path}: a {kind} file names none")


def _distinct(paths: Iterable[str | os.PathLike[str]]) -> Iterator[str]:
    """Each file once, under the first of its names."""
    seen = set()
    for path in map(os.fsdecode, paths):
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            yield path  # reading it says why
            continue
        file = status.st_dev, status.st_ino or path  # some file systems number nothing
        if file not in seen:
            seen.add(file)
            yield path


def _merged(stacks: list[Stack]) -> list[Stack]:
    """Two recordings of one process may hold the same stack."""
    merged: dict[object, Stack] = {}
    for stack in stacks:
        key = stack._node, stack._process, stack.thread_id, stack.thread_name, stack.state
        if earlier := merged.get(key):
            samples, seconds = earlier.samples + stack.samples, earlier.seconds + stack.seconds
            stack = stack._with(samples=samples, seconds=seconds)
        merged[key] = stack
    return sorted(merged.values(), key=attrgetter("seconds"), reverse=True)
