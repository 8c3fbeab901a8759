"""What a reader must know before trusting a profile."""

from collections.abc import Iterator, Sequence

from jitprof.analysis.children import is_child, notes_on_children
from jitprof.base.wording import counted
from jitprof.loading.foreign.imported import FOLDED, VMPROF, is_imported
from jitprof.loading.runs import SAMPLER_THREAD
from jitprof.model.profile import Profile, Run
from jitprof.model.sampled_code import CodeSamples
from jitprof.model.stacks import Stack
from jitprof.recording.constants import Gap
from jitprof.recording.ending import BY_EXEC, EXITED_KEY
from jitprof.runtimes.lookup import advice, runtime_of_symbol
from jitprof.symbols.frames import GAP_FRAMES

_NOTABLE_SECONDS, _NOTABLE_SHARE = 0.1, 0.25
_NOTABLE_SHARE_OF_JIT, _NOTABLE_JIT_SAMPLES = 0.1, 20
_NOTABLE_SHARE_THROTTLED = _NOTABLE_SHARE_UNKNOWN = 0.02
_MOST_WARNINGS = 3


def notes_on(profile: Profile, includes_lost: bool = True) -> list[str]:
    """Sentences without repeats. A view that has its own line for lost samples may omit those."""
    notes = *_on_recordings(profile), *_on_samples(profile, includes_lost), *_on_code(profile)
    return list(dict.fromkeys(notes))


def _on_recordings(profile: Profile) -> Iterator[str]:
    runs = profile._runs
    warnings = [warning for run in runs for warning in run.warnings]
    if len(warnings) > _MOST_WARNINGS + 1:
        has_folded = any(run.warnings and run.clock == FOLDED for run in runs)
        fault = "files were not read whole" if has_folded else "recordings are damaged"
        warnings[_MOST_WARNINGS:] = [f"{len(warnings) - _MOST_WARNINGS:,} more of the {fault}"]
    yield from warnings
    yield from filter(None, map(_note_on_units, runs))
    yield from notes_on_children(profile)
    if unfinished := [run.path for run in runs if not run.finished]:
        others = f" (and {len(unfinished) - 1} more)" if len(unfinished) > 1 else ""
        yield f"{unfinished[0]}{others} is unfinished: the process ended abruptly, or still runs"
    if replaced := unrecorded_execs(profile):
        yield f"{replaced[0].path} ends at an exec: the next program was not recorded"


def _on_samples(profile: Profile, includes_lost: bool) -> Iterator[str]:
    runs, unsampled = profile._runs, profile.unsampled_seconds
    is_much = unsampled > max(_NOTABLE_SECONDS, _NOTABLE_SHARE * (profile.seconds + unsampled))
    if is_much and not any(run.damaged_parts for run in runs):
        yield f"much time is unsampled: {_why_unsampled(runs)}"
    if len({run.mode for run in runs}) > 1:
        yield "CPU-mode and wall-mode recordings are merged: only the latter count waits"
    flag = "--thread" if profile._selection and profile._selection.threads else "--state"
    if profile._is_partial and not all(map(is_imported, runs)):
        yield (
            f"with {flag}, unsampled time and parallel balance are not known, and lost or"
            " throttled samples are the whole process's"
        )
    if profile._is_partial and profile.allocations:
        yield f"memory belongs to no {flag[2:]}: with {flag}, it is still the whole process's"
    if profile.lost and includes_lost:
        yield f"the recorder fell behind, and lost {counted(profile.lost, 'sample')}"
    if overflowed := overflowed_samples(profile):
        yield (
            f"the recording had no room for more stacks: {GAP_FRAMES[Gap.OVERFLOW].name} stands"
            f" for those of {counted(overflowed, 'sample')}"
        )
    throttled = 0 if profile._is_partial else sum(run.throttled for run in runs)
    if throttled > _NOTABLE_SHARE_THROTTLED * (profile.samples + throttled):
        yield (
            f"samples were slow to take, so the rate backed off: {throttled:,} were throttled, and"
            " their time is added to the next sample"
        )
    if any(run.has_skid for run in runs):
        yield (
            "system calls show too much time, since they got samples of the code before them:"
            " allow perf_event_open, or see docs/limits.md"
        )
    if any("cpu_timer" in run.clock for run in runs):
        yield (
            "some threads were sampled only on the kernel's tick, which aliases with periodic"
            " work: allow perf_event_open, or see docs/limits.md"
        )


def _on_code(profile: Profile) -> Iterator[str]:
    if _has_much_unknown_code(profile):
        yield (
            f"{GAP_FRAMES[Gap.UNKNOWN_CODE].name} is generated code that nobody registered: name it"
            " with jitprof.register_code(), or have its runtime write a perf map (docs/runtimes.md)"
        )
    if _lacks_lines(profile):
        yield advice("lines")


def unrecorded_execs(profile: Profile) -> list[Run]:
    """The runs whose process went on as another program, of which the profile has no run.

    Children that were forked only to exec are left out: they count as unrecorded children.
    """
    return [
        run
        for run in profile._runs
        if run.info.get(EXITED_KEY) == BY_EXEC
        and not is_child(run)
        and not any(each.pid == run.pid and each.started > run.started for each in profile._runs)
    ]


def _why_unsampled(runs: Sequence[Run]) -> str:
    causes = ["threads live only milliseconds"]
    if any("perf_event" in run.clock or "cpu_timer" in run.clock for run in runs):
        causes.append("block signals by a raw system call, or work in step with the kernel's tick")
    if any(SAMPLER_THREAD in run.clock for run in runs):
        causes.append("the sampler's thread had to wait for a core")
    if any(map(_pauses_for_forks, runs)):
        causes.append("the script calls os.fork often")
    return ", or ".join(causes)


def _pauses_for_forks(run: Run) -> bool:
    python = run.info.get("python", "3.11.")
    return run.info.get("system") != "windows" and not python.startswith("3.11.")


def _note_on_units(run: Run) -> str | None:
    if run.unit == "count":
        return "the counts have no stated unit; a line such as `# rate: 99 Hz` gives them one"
    if run.clock == VMPROF and run.info.get("vmprof_version") == "6" and run.mode == "cpu":
        return (
            "vmprof's format 6 counts each sample as one period: seconds are too low if that is"
            " shorter than the kernel's tick, often 4 ms"
        )
    return None


def overflowed_samples(profile: Profile) -> int:
    """How many samples lost their stacks because the recording had no room for more."""
    bucket = profile._tree.add([GAP_FRAMES[Gap.OVERFLOW]])
    return sum(x.samples for x in profile.stacks if x._node == bucket and not x.complete)


def _has_much_unknown_code(profile: Profile) -> bool:
    """Without a mapping, the address may be only a stray word of the stack."""
    gaps = profile._tree.innermost(lambda frame: frame.kind == "unknown" and frame.library)
    unknown = [each for each in profile.stacks if not each.complete and gaps[each._node]]
    return _is_notable(unknown, _NOTABLE_SHARE_UNKNOWN * profile.seconds)


def _lacks_lines(profile: Profile) -> bool:
    """Whether much of the generated code that a runtime could have given lines has none."""
    with_lines = profile._place_tree.innermost(lambda place: place.code.has_lines)
    compiled = profile._place_tree.innermost(lambda at: runtime_of_symbol(at.code.symbol or ""))
    samples = profile._code_samples
    lacking = [x for x in samples if compiled[x.place_node] and not with_lines[x.place_node]]
    return _is_notable(lacking, _NOTABLE_SHARE_OF_JIT * sum(each.seconds for each in samples))


def _is_notable(rows: Sequence[Stack | CodeSamples], least_seconds: float) -> bool:
    samples, seconds = sum(x.samples for x in rows), sum(x.seconds for x in rows)
    return samples >= _NOTABLE_JIT_SAMPLES and seconds >= least_seconds
