"""The gate, on benchmarks of a simulated machine whose truth is known."""

import json
import random
import struct
from dataclasses import replace

import pytest

from jitprof.analysis.comparison.calls import seconds_by_round
from jitprof.analysis.comparison.gate import More, judge
from jitprof.analysis.comparison.tallies import Tallies
from jitprof.loading.load import profile_of
from jitprof.recording.constants import WALL_TIME, Tag
from jitprof.recording.rounds import Round, rounds_record
from support.programs import command
from support.recordings import MS, Recording

THIRDS = {"a": 1.0, "b": 1.0, "c": 1.0}
ONE_SLOWER, ALL_SLOWER = THIRDS | {"a": 1.15}, dict.fromkeys(THIRDS, 1.15)
SENSITIVITIES = {"a": 0.0, "b": 1.0, "c": 0.5}
ROUNDS, REFERENCE_NS = 25, 40_000


def recording(
    costs,
    samples=12_500,
    rng=None,
    clock=1.0,
    contention=(0.0,),
    misread=(0.0,),
    interpreter=0.0,
    share=1,
    waited=0.0,
    **options,
):
    """Each function costs so many ms a call. With `rng`, each sample is an independent draw."""
    written, rounds, now = Recording(**options), [], 0
    for at in range(ROUNDS):
        shared = contention[at % len(contention)]
        times = {
            name: cost * clock * (1 + interpreter) * (1 + SENSITIVITIES.get(name, 0) * shared)
            for name, cost in costs.items()
        }
        calls = max(1, round(samples / ROUNDS / sum(times.values())))
        if rng:
            count = round(calls * sum(times.values()))
            stacks = rng.choices(list(times), list(times.values()), k=count)
        else:
            stacks = [name for name, time in times.items() for _ in range(round(calls * time))]
        written.samples(*((name, now + n) for n, name in enumerate(stacks, 1)))
        now += len(stacks)
        seen = 1 + shared + misread[at % len(misread)]
        slowness = 1, seen, seen * (1 + interpreter)
        reference = (round(REFERENCE_NS * clock * each) for each in slowness)
        cpu_ns = len(stacks) * MS
        waited_ns = round(calls * waited * MS)
        wall_ns = round(cpu_ns / share) + waited_ns
        rounds.append(Round(now * MS, calls, wall_ns, cpu_ns, *reference, waited_ns))
    written.progress(now, cpu=now)
    calls = str(sum(each.calls for each in rounds)).encode()
    written.add(Tag.INFO, struct.pack("<I5sI", 5, b"calls", len(calls)) + calls)
    written.records.append(rounds_record(rounds))
    return written


def opened(written):
    return profile_of([("run.jitprof", bytes(written))])


def benchmark(*arguments, **options):
    return opened(recording(*arguments, **options))


def without_reference(written):
    written.records.pop()
    return opened(written)


def judged(old, new, percent=10, **options):
    sides = (side if isinstance(side, list) else [side] for side in (old, new))
    return judge(Tallies(*sides), percent, **options)[1]


def outcome(old, new, **options):
    judgement = judged(old, new, **options)
    return judgement.verdict, sorted(each.name for each in judgement.failures)


def test_a_benchmark_that_fills_the_same_time_with_half_the_calls_fails():
    [change] = judged(benchmark({"a": 1.0}), benchmark({"a": 2.0})).failures
    assert (change.name, change.percent) == ("a", pytest.approx(100))
    assert "1.000 ms to 2.000 ms" in str(change)


@pytest.mark.parametrize("clock", [0.7, 1, 1.6])
def test_the_verdict_is_the_codes_whatever_the_machines_clock(clock):
    old = benchmark(THIRDS)
    assert outcome(old, benchmark(THIRDS, clock=clock)) == ("pass", [])
    assert outcome(old, benchmark(ONE_SLOWER, clock=clock)) == ("fail", ["a"])
    assert outcome(old, benchmark(ALL_SLOWER, clock=clock)) == ("fail", ["a", "b", "c"])


def test_with_absolute_a_slower_machine_counts():
    old, new = benchmark(THIRDS), benchmark(THIRDS, clock=1.2)
    assert outcome(old, new, absolute=True) == ("fail", ["a", "b", "c"])


def test_each_function_gets_its_own_drift_when_contention_comes_and_goes():
    old, busy = benchmark(THIRDS), (0.0, 0.5, 0.3, 0.1, 0.6)
    comparison, judgement = judge(Tallies([old], [benchmark(THIRDS, contention=busy)]), 15)
    drifts = {each.name: each.drift for each in comparison.functions}
    assert drifts == pytest.approx({"a": 1.0, "b": 1.27, "c": 1.135}, abs=0.025)
    assert judgement.verdict == "pass"
    assert outcome(old, benchmark(ALL_SLOWER, contention=busy)) == ("fail", ["a", "b", "c"])


@pytest.mark.parametrize("costs", [THIRDS, ONE_SLOWER])
def test_contention_that_never_varies_leaves_the_verdict_open(costs):
    assert judged(benchmark(THIRDS), benchmark(costs, contention=(0.4,))).verdict == "undecided"


def test_reference_times_that_scatter_on_a_shared_core_do_not_pass_for_varying_contention():
    quiet = benchmark({"b": 1.0})
    shared = benchmark({"b": 1.0}, contention=(0.6, 0.62), misread=(-0.1, 0.1, 0.05, -0.05, 0.0))
    for old, new in (quiet, shared), (shared, quiet):
        comparison, judgement = judge(Tallies([old], [new]), 10)
        assert judgement.verdict != "fail"
        assert comparison.total.verdict == "noise"


def interpreted(cost=1.0, **options):
    profile = benchmark({"p": cost}, **options)
    stacks = tuple(replace(each, state="interpreter") for each in profile.stacks)
    return replace(profile, stacks=stacks, _thread_samples=())


def test_a_slower_interpreter_is_the_machines_unless_it_is_another_python():
    old = interpreted(python="3.12.1")
    assert judged(old, interpreted(interpreter=0.12, python="3.12.1")).failures == ()
    assert outcome(old, interpreted(interpreter=0.12, python="3.13.0")) == ("fail", ["p"])


def test_without_reference_work_the_interpreter_is_allowed_to_vary_more():
    def run(cost):
        profile = interpreted(cost)
        return replace(profile, _runs=(replace(profile._runs[0], rounds=()),))

    assert [judged(run(1), run(cost)).verdict for cost in (1.2, 1.4)] == ["undecided", "fail"]


def test_what_a_shared_cpu_may_have_cost_is_undecided():
    assert judged(interpreted(), interpreted(1.13)).verdict == "fail"
    assert judged(interpreted(), interpreted(1.13, share=0.4)).verdict == "undecided"
    assert judged(interpreted(), interpreted(1.25, share=0.4)).verdict == "fail"


def test_a_longer_wait_cannot_pass_but_a_queue_for_the_cpu_can():
    old = benchmark({"a": 1.0}, waited=1.0)
    assert judged(old, benchmark({"a": 1.0}, waited=1.1, share=0.5)).verdict == "pass"
    assert judged(old, benchmark({"a": 1.0}, waited=1.0, clock=1.5)).verdict == "pass"
    longer = judged(old, benchmark({"a": 1.0}, waited=1.3))
    assert (longer.verdict, len(longer.advice)) == ("undecided", 1)
    assert 'mode="wall"' in longer.advice[0]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(0.2, 3, "undecided"), (0, 3, "undecided"), (3, 3.1, "pass"), (0, 0.2, "pass")],
)
def test_unrecorded_children_cannot_pass_if_their_time_has_grown(before, after, verdict):
    old, new = (benchmark(THIRDS, children_cpu_ns=str(round(s * 1e9))) for s in (before, after))
    assert judged(old, new).verdict == verdict


def test_a_parent_that_was_killed_cannot_pass_for_its_childs_having_finished():
    def family(**ending):
        parent = Recording(family="f").busy("a", 0, 500).progress(500, **ending)
        child = Recording(8, 1, family="f", cpu_before_ns="0").busy("b", 0, 500).progress(500)
        return profile_of([("child", bytes(child)), ("parent", bytes(parent))])

    assert judged(family(), family(), percent=50).verdict == "pass"
    assert "record parent again" in judged(family(), family(flags=0), percent=50).advice[0]


def test_sampling_noise_seldom_misleads_the_gate():
    rng = random.Random(1)

    def drawn(costs):
        return benchmark(costs, rng=rng, clock=rng.uniform(0.8, 1.25))

    baselines = [drawn(THIRDS) for _ in range(21)]
    unchanged = [judged(baselines[at], baselines[at + 1]).verdict for at in range(20)]
    slower = [judged(old, drawn(ONE_SLOWER)).verdict for old in baselines[1:]]
    assert "fail" not in unchanged
    assert "pass" not in slower
    # Of 20, the sample counts leave 0.6 and 0.2 undecided; these are three deviations more.
    assert unchanged.count("undecided") <= 3
    assert slower.count("undecided") <= 1


def test_a_slowdown_spread_over_small_functions_fails_as_their_sum():
    small = dict.fromkeys("defghijklmnopqrstuvwxyzDEFGHIJ", 1.0)
    slower = benchmark(dict.fromkeys(small, 1.2))
    assert outcome(benchmark(small), slower) == ("fail", ["[all functions]"])


def test_too_few_samples_are_undecided_and_as_many_as_advised_decide():
    short = judged(benchmark(THIRDS, 900), benchmark(THIRDS, 900))
    assert (short.verdict, short.more.runs) == ("undecided", 1)
    assert [each.name for each in short.undecided] == ["a", "b", "c"]
    assert short.advice == [f"record about {short.more.times_as_long} times as long on each side"]
    enough = 900 * short.more.times_as_long
    assert enough < 15_000
    assert judged(benchmark(THIRDS, enough), benchmark(THIRDS, enough)).verdict == "pass"
    assert judged(benchmark(THIRDS, enough), benchmark(ONE_SLOWER, enough)).verdict == "fail"


def test_benchmarks_without_a_sample_are_undecided():
    empty = opened(Recording(calls="10").progress(1))
    judgement = judged(empty, empty)
    assert (judgement.verdict, judgement.more.times_as_long > 1) == ("undecided", True)


def test_without_reference_work_one_run_a_side_decides_only_a_large_change():
    def run(cost):
        return without_reference(recording({"a": cost}))

    old, near = run(1.0), judged(run(1.0), run(1.04))
    assert (near.verdict, near.more.times_as_long) == ("undecided", 1)
    assert f"record {near.more.runs} runs a side" in near.advice[0]
    assert judged([old] * near.more.runs, [run(1.04)] * near.more.runs).verdict == "pass"
    assert judged(old, run(1.04), percent=25).verdict == "pass"
    assert judged(old, run(1.04), absolute=True).verdict == "pass"
    assert judged(old, run(1.2)).verdict == "fail"


def test_runs_that_vary_ask_for_more_runs():
    varied = [benchmark({"a": cost}) for cost in (0.92, 1.0, 1.08)]
    judgement = judged(varied, varied)
    assert judgement.verdict == "undecided"
    assert judgement.more == More(runs=judgement.more.runs, times_as_long=1)
    repeats = -(-judgement.more.runs // 3)
    assert judged(varied * repeats, varied * repeats).verdict == "pass"


def _uncounted():
    written = recording(THIRDS)
    del written.records[-2]
    return written


def _damaged():
    written = recording(THIRDS)
    written.records[-4] = written.records[-4][:-1] + b"\xff"
    return written


@pytest.mark.parametrize(
    ("new", "advice"),
    [
        (_uncounted, "record both sides as benchmarks"),
        (_damaged, "record run.jitprof again: it is damaged"),
        (lambda: recording(THIRDS).progress(12_525, flags=0), "the program ended abruptly"),
        (lambda: recording(THIRDS).progress(12_525, cpu=20_000), "are unsampled"),
        (lambda: recording(THIRDS).progress(12_525, flags=WALL_TIME), "in the same mode"),
        (lambda: recording(ALL_SLOWER, cpu="Xeon"), "on the same model of CPU"),
        (lambda: recording(ALL_SLOWER, rate=9000), "at the same rate"),
    ],
)
def test_runs_that_are_unlike_or_partial_are_undecided(new, advice):
    judgement = judged(benchmark(THIRDS, cpu="Zen"), opened(new()))
    assert judgement.verdict == "undecided"
    assert any(advice in each for each in judgement.advice), judgement.advice


def test_a_long_sample_is_shared_among_the_rounds_that_it_spans():
    written = Recording().samples(("a", 25, 20)).progress(30)
    written.records.append(rounds_record([Round(end * MS, *[1] * 6) for end in (10, 20, 30)]))
    [seconds] = seconds_by_round(opened(written)).values()
    assert seconds == pytest.approx([0.005, 0.01, 0.005])


@pytest.mark.parametrize(
    ("rows", "is_damaged"),
    [
        (struct.pack("<II7Q", 2, 1, *[1] * 7), False),
        (struct.pack("<II7Q", 1, 1, *[1] * 6, 0), True),
        (struct.pack("<II14Q", 1, 2, *[2] * 7, *[1] * 7), True),
    ],
    ids=["other reference work", "no time", "out of order"],
)
def test_rounds_that_cannot_be_used_are_left_out(rows, is_damaged):
    [run] = opened(Recording().busy("a", 0, 5).progress(5).add(Tag.ROUNDS, rows))._runs
    assert (run.rounds, bool(run.damaged_parts)) == ((), is_damaged)


@pytest.mark.parametrize(
    ("costs", "samples", "status", "verdict", "said"),
    [
        (THIRDS, 12_500, 0, "pass", ""),
        (ONE_SLOWER, 12_500, 1, "fail", "jitprof: over 10%: a changed by +15%"),
        (THIRDS, 900, 3, "undecided", "jitprof: undecided at 10%: record about"),
    ],
)
def test_each_verdict_has_its_own_exit_status(tmp_path, costs, samples, status, verdict, said):
    old = recording(THIRDS, samples).write(tmp_path / "old.jitprof")
    new = recording(costs, samples).write(tmp_path / "new.jitprof")
    result = command("diff", old, new, "--fail-over", "10", "--json", cwd=tmp_path)
    report = json.loads(result.stdout)
    assert (result.returncode, report["verdict"], report["per_call"]) == (status, verdict, True)
    assert said in result.stderr if said else not result.stderr
