"""The compile view: what the compiler's time went on, by function and signature."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.compiles import CompiledFunction, function_of, program_compiles
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.base.wording import counted
from jitprof.model.profile import Profile, Run
from jitprof.recording.compiles import Compile, Trait
from jitprof.reports.layout import coloured, text
from jitprof.reports.tables import USUAL_ROWS, Column, numeric_columns, omission, table

_MANY_SIGNATURES = 4
_REPEATS_DRAWN = 5

_COLUMNS = (
    *numeric_columns("seconds", "typing", "lowering", "LLVM", "other"),
    *(Column(title) for title in ("function", "signature", "notes")),
    Column("location", cut_from_left=True),
)


@dataclass(frozen=True)
class Compiled:
    """One signature of a function. Its time leaves out what has a row of its own."""

    name: str
    file: str | None
    first_line: int | None
    signature: str
    seconds: float
    typing_seconds: float
    lowering_seconds: float
    llvm_seconds: float
    other_seconds: float
    compiles: int
    """Cache misses and failures are among them, and cache hits are not."""
    cache_hits: int
    cache_misses: int
    failures: int
    object_mode: bool


@dataclass(frozen=True)
class Repeated:
    """A function that one process compiled or loaded again and again."""

    name: str
    file: str | None
    first_line: int | None
    signatures: int
    times: int
    seconds: float


@dataclass(frozen=True)
class Compiles:
    seconds: float
    """The whole profile's, as in every view."""
    compile_seconds: float
    typing_seconds: float
    lowering_seconds: float
    llvm_seconds: float
    other_seconds: float
    cache_hits: int
    cache_misses: int
    own_recompile_seconds: float
    """jitprof's recompile for lines, which is in none of the other figures but `seconds`."""
    functions: Sequence[Compiled]
    omitted: int
    repeated: Sequence[Repeated]

    def draw(self, width: int | None) -> Iterator[Text]:
        if not self.functions:
            yield text("Numba compiled and loaded nothing that was recorded.")
            yield text("To see earlier compiles, start the profiler before the first call.", "dim")
            return
        yield text(
            f"{self.compile_seconds:.3f} s compiling: typing {self.typing_seconds:.3f}, "
            f"lowering {self.lowering_seconds:.3f}, LLVM {self.llvm_seconds:.3f}, "
            f"other {self.other_seconds:.3f}",
            "bold",
        )
        if self.cache_hits or self.cache_misses:
            yield text(f"Cache: {cache_use(self.cache_hits, self.cache_misses)}")
        if self.cache_misses:
            yield text("A profiled run leaves the cache as it is. A plain run fills it.", "dim")
        yield text("")
        yield from table(_COLUMNS, [self._row(function) for function in self.functions], width)
        yield from omission(self.omitted, "row")
        if self.repeated:
            yield text("")
            yield text("Compiled repeatedly", "bold")
        for function in self.repeated[:_REPEATS_DRAWN]:
            yield from _repeat_lines(function)
        if rest := len(self.repeated[_REPEATS_DRAWN:]):
            yield text(f"  {counted(rest, 'more function')}; --json lists them", "dim")
        if self.own_recompile_seconds:
            yield text("")
            yield text(
                f"Not counted: {self.own_recompile_seconds:.3f} s in which jitprof recompiled "
                "cached code for its lines.",
                "dim",
            )
            yield text("That happens once; --no-recompile skips it.", "dim")

    def _row(self, row: Compiled) -> list[Text]:
        phases = row.typing_seconds, row.lowering_seconds, row.llvm_seconds, row.other_seconds
        notes = [
            f"{row.compiles:,} times" if row.compiles > 1 else "",
            cache_use(row.cache_hits, row.cache_misses),
            "object mode" if row.object_mode else "",
            "failed" if row.failures else "",
        ]
        return [
            text(f"{row.seconds:.3f}"),
            *(text(f"{seconds:.3f}", "dim") for seconds in phases),
            coloured(row.name, "jit" if row.signature else "compiler"),
            text(row.signature),
            text(", ".join(filter(None, notes))),
            text(place(row.file, row.first_line, None), "dim"),
        ]


def compiles(profile: Profile, options: Options) -> Compiles:
    repeated = [each for run in profile._runs for each in _repeated(list(_with_owners(run)))]
    rows = [compiled(*key, members) for key, members in by_row(profile._runs, options).items()]
    rows.sort(key=lambda row: -row.seconds)
    kept = rows[: options.rows(USUAL_ROWS)]
    records = [record for run in profile._runs for record in run.compiles]
    programs = [record for record in records if Trait.OWN_RECOMPILE not in record.traits]
    return Compiles(
        profile.seconds,
        *_times(programs),
        sum(row.cache_hits for row in rows),
        sum(row.cache_misses for row in rows),
        sum((each.seconds for each in records if Trait.OWN_RECOMPILE in each.traits), 0.0),
        kept,
        len(rows) - len(kept),
        sorted(repeated, key=lambda function: -function.seconds),
    )


def by_row(
    runs: Iterable[Run], options: Options
) -> dict[tuple[CompiledFunction, str], list[tuple[Compile, bool]]]:
    """Compiles by the function and signature of their row, as `compiled` takes them."""
    groups = defaultdict(list)
    for run in runs:
        for record, owner in _with_owners(run):
            shown = owner if options.folded else record
            groups[function_of(shown), shown.signature].append((record, shown is record))
    return groups


def _with_owners(run: Run) -> Iterator[tuple[Compile, Compile]]:
    """Each compile, with the one of a user's function that needed it; failing that, with itself."""
    records = program_compiles(run)
    # The entry of a jitclass's method is compiled around the method, and has its name.
    inside = {(each.parent, function_of(each)): each for each in records if each.parent < each.id}
    owners: dict[int, Compile] = {}
    for record in records:
        owner = record
        if Trait.PART in record.traits:
            owner = inside.get((record.id, function_of(record)), record)
        if owner.traits & (Trait.INTERNAL | Trait.PART):
            owner = owners.get(record.parent, owner)
        owners[record.id] = owner
        yield record, owner


def _times(records: Sequence[Compile]) -> tuple[float, float, float, float, float]:
    return (
        sum((record.seconds for record in records), 0.0),
        sum(record.typing_ns for record in records) * 1e-9,
        sum(record.lowering_ns for record in records) * 1e-9,
        sum(record.llvm_ns for record in records) * 1e-9,
        sum(record.other_ns for record in records) * 1e-9,
    )


def compiled(
    function: CompiledFunction, signature: str, members: Sequence[tuple[Compile, bool]]
) -> Compiled:
    """One row. `members` says of each compile whether it is of this function itself."""
    own = [each.traits for each, is_own in members if is_own and Trait.SET_UP not in each.traits]
    # A function and the wrappers around it are one compile.
    whole = [traits for traits in own if Trait.PART not in traits] or own[:1]
    hits = sum(Trait.CACHE_HIT in traits for traits in whole)
    return Compiled(
        *function,
        signature,
        *_times([record for record, _ in members]),
        len(whole) - hits,
        hits,
        sum(Trait.CACHE_MISS in traits for traits in whole),
        sum(Trait.FAILED in traits for traits in whole),
        any(Trait.OBJECT_MODE in traits for traits in own),
    )


def _repeated(owned: Sequence[tuple[Compile, Compile]]) -> Iterator[Repeated]:
    seconds: defaultdict[CompiledFunction, float] = defaultdict(float)
    signatures: defaultdict[CompiledFunction, Counter[str]] = defaultdict(Counter)
    for record, owner in owned:
        seconds[function_of(owner)] += record.seconds
        if not record.traits & (Trait.INTERNAL | Trait.PART | Trait.SET_UP | Trait.FAILED):
            signatures[function_of(record)][record.signature] += 1
    for function, times in signatures.items():
        if len(times) >= _MANY_SIGNATURES or times.total() > len(times):
            yield Repeated(*function, len(times), times.total(), seconds[function])


def _repeat_lines(function: Repeated) -> Iterator[Text]:
    yield Text.assemble(
        "  ",
        coloured(function.name, "jit"),
        text(f" ({place(function.file, function.first_line, None)})", "dim"),
        f": {function.times:,} times for {counted(function.signatures, 'signature')}, "
        f"{function.seconds:.3f} s",
    )
    if function.times > function.signatures:
        yield text(
            "    Each new dispatcher compiles or loads it anew. Make one, and keep it.", "dim"
        )
    if function.signatures >= _MANY_SIGNATURES:
        yield text("    Each set of argument types is a compile. Pass the same types.", "dim")


def cache_use(hits: int, misses: int) -> str:
    """Such as "2 hits, 1 miss"; empty if there are neither."""
    missed = f"{misses:,} {'miss' if misses == 1 else 'misses'}"
    return ", ".join([counted(hits, "hit")] * bool(hits) + [missed] * bool(misses))
