"""What a reader must know before trusting a profile."""

import re
from collections.abc import Sequence

from jitprof.analysis.children import notes_on_children
from jitprof.base.wording import counted
from jitprof.loading.foreign.imported import FOLDED, VMPROF, is_imported
from jitprof.loading.runs import SAMPLER_THREAD
from jitprof.model.profile import Profile, Run
from jitprof.recording.constants import Gap
from jitprof.recording.ending import BY_EXEC, EXITED_KEY
from jitprof.recording.family import CPU_BEFORE_KEY
from jitprof.symbols.frames import GAP_FRAMES

_NOTABLE_SECONDS, _NOTABLE_SHARE = 0.1, 0.25
_NOTABLE_SHARE_OF_JIT, _NOTABLE_JIT_SAMPLES = 0.1, 20
_NOTABLE_SHARE_PUT_OFF = _NOTABLE_SHARE_UNKNOWN = 0.02
_MOST_WARNINGS = 3
# Numba tags each symbol with a version of its function.
_NUMBA_SYMBOL = re.compile(r"B\d{1,2}v\d")


def notes_on(profile: Profile, tells_of_lost: bool = True) -> list[str]:
    notes = [warning for run in profile._runs for warning in run.warnings]
    if len(notes) > _MOST_WARNINGS + 1:
        has_folded = any(run.warnings and run.clock == FOLDED for run in profile._runs)
        fault = "files were not read whole" if has_folded else "recordings are damaged"
        notes[_MOST_WARNINGS:] = [f"{len(notes) - _MOST_WARNINGS:,} more of the {fault}"]
    notes += filter(None, map(_how_seconds_came, profile._runs))
    notes += notes_on_children(profile)
    unfinished = [run.path for run in profile._runs if not run.finished]
    if unfinished:
        others = f" (and {len(unfinished) - 1} more)" if len(unfinished) > 1 else ""
        notes.append(
            f"{unfinished[0]}{others} is unfinished: the process ended abruptly, or still runs"
        )
    if replaced := unrecorded_execs(profile):
        notes.append(f"{replaced[0].path} ends at an exec: the next program was not recorded")
    unsampled = profile.unsampled_seconds
    is_much = unsampled > max(_NOTABLE_SECONDS, _NOTABLE_SHARE * (profile.seconds + unsampled))
    if is_much and not any(run.damaged_parts for run in profile._runs):
        notes.append(f"much time is unsampled: {_why_unsampled(profile._runs)}")
    if len({run.mode for run in profile._runs}) > 1:
        notes.append("CPU-mode and wall-mode recordings are merged: only the latter count waits")
    if profile._lacks_threads and not all(map(is_imported, profile._runs)):
        notes.append(
            "with --thread, unsampled time and parallel balance are not known, and samples lost or"
            " put off are the whole process's"
        )
    if profile._lacks_threads and profile.allocations:
        notes.append("memory belongs to no thread: with --thread, it is still the whole process's")
    if profile.lost and tells_of_lost:
        notes.append(f"the recorder fell behind, and lost {counted(profile.lost, 'sample')}")
    if overflowed := overflowed_samples(profile):
        notes.append(
            f"the recording had no room for more stacks: {GAP_FRAMES[Gap.OVERFLOW].name} stands"
            f" for those of {counted(overflowed, 'sample')}"
        )
    put_off = sum(run.put_off for run in profile._runs)
    if (
        put_off > _NOTABLE_SHARE_PUT_OFF * (profile.samples + put_off)
        and not profile._lacks_threads
    ):
        notes.append(
            f"samples were slow to take, so the rate backed off: {put_off:,} were left to the"
            " next, which stands for their time"
        )
    if any("cpu_timer" in run.clock for run in profile._runs):
        notes.append(
            "some threads were sampled only on the kernel's tick, so work that repeats in step"
            " with it can be misjudged: allow perf_event_open, or see docs/safety.md"
        )
    if _has_much_unknown_code(profile):
        notes.append(
            f"{GAP_FRAMES[Gap.UNKNOWN_CODE].name} is generated code that nobody registered: name it"
            " with jitprof.register_code(), or have its runtime write a perf map (docs/runtimes.md)"
        )
    if _lacks_numba_lines(profile):
        notes.append(
            "some Numba code has no lines: call jitprof.enable_lines() before it compiles,"
            " or use `jitprof run` without --no-recompile (docs/numba.md has the exceptions)"
        )
    return list(dict.fromkeys(notes))


def unrecorded_execs(profile: Profile) -> list[Run]:
    """The runs whose process went on as another program, of which the profile has no run.

    Children that were forked only to exec are left out: they count as unrecorded children.
    """
    return [
        run
        for run in profile._runs
        if run.info.get(EXITED_KEY) == BY_EXEC
        and CPU_BEFORE_KEY not in run.info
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
    return run.info.get("system") != "windows" and not run.info.get("python", "3.11.").startswith(
        "3.11."
    )


def _how_seconds_came(run: Run) -> str | None:
    if run.unit == "count":
        return "the counts have no stated unit; a line such as `# rate: 99 Hz` gives them one"
    if run.clock == VMPROF and run.info.get("vmprof_version") == "6" and run.mode == "cpu":
        return (
            "vmprof's format 6 counts each sample as one period: seconds are too low if that is"
            " shorter than the kernel's tick, often 4 ms"
        )
    return None


def overflowed_samples(profile: Profile) -> int:
    bucket = (GAP_FRAMES[Gap.OVERFLOW],)
    return sum(
        each.samples for each in profile.stacks if not each.complete and each.frames == bucket
    )


def _has_much_unknown_code(profile: Profile) -> bool:
    """Without a mapping, the address may be only a stray word of the stack."""
    unknown = [
        each
        for each in profile.stacks
        if not each.complete
        and any(frame.kind == "unknown" and frame.library for frame in each.frames)
    ]
    return (
        sum(each.samples for each in unknown) >= _NOTABLE_JIT_SAMPLES
        and sum(each.seconds for each in unknown) >= _NOTABLE_SHARE_UNKNOWN * profile.seconds
    )


def _lacks_numba_lines(profile: Profile) -> bool:
    lacking = [
        each
        for each in profile._code_samples
        if not any(code.has_lines for code, _ in each.places)
        and any(_NUMBA_SYMBOL.search(code.symbol or "") for code, _ in each.places)
    ]
    jit_seconds = sum(each.seconds for each in profile._code_samples)
    return (
        sum(each.samples for each in lacking) >= _NOTABLE_JIT_SAMPLES
        and sum(each.seconds for each in lacking) >= _NOTABLE_SHARE_OF_JIT * jit_seconds
    )
