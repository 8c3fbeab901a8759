"""pprof, speedscope, Firefox and pstats files, as their real consumers read them."""

import importlib
import re
from dataclasses import replace
from itertools import accumulate, groupby
from pathlib import Path

import pytest

import jitprof
from jitprof.analysis.options import Options
from jitprof.commands import main
from jitprof.errors import RecordingError
from jitprof.model.stacks import Frame
from jitprof.reports.exports import speedscope
from support import consumers
from support.consumers import READERS, times_of
from support.profiles import jit_frame, numba_script, profile_of, python_frame, stack

# Wall mode, five threads, and a parallel Numba loop into which `step` is inlined.
RECORDING = Path(__file__).parents[1] / "fixtures/version-2.jitprof"
RATE = 997
CASES = {
    "default": ([], {}, Options()),
    "all": (["--all"], {}, Options(folded=False)),
    "range by process": (
        ["--from", "3.0", "--to", "3.3", "--by-process"],
        {"start": 3.0, "end": 3.3},
        Options(by_process=True),
    ),
}


@pytest.fixture(scope="module")
def recorded():
    return jitprof.load(RECORDING)


@pytest.fixture
def exported(tmp_path):
    def export(name, profile):
        module = importlib.import_module(f"jitprof.reports.exports.{name}")
        (tmp_path / name).write_bytes(module.export(profile, Options()))
        return tmp_path / name

    return export


def times_in(stacks):
    return times_of(([frame.name for frame in each.frames], each.seconds) for each in stacks)


def assert_same(read, expected):
    assert dict(+read.own) == pytest.approx(dict(expected.own), abs=1e-8)
    assert dict(+read.total) == pytest.approx(dict(expected.total), abs=1e-8)


def by_command(name, case, folder):
    """The export, and the stacks that it should hold."""
    flags, selection, options = CASES[case]
    assert not main(["export", str(RECORDING), "-f", name, "-o", str(folder / name), *flags])
    return folder / name, options.apply(jitprof.load(RECORDING, **selection)).stacks


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", READERS)
def test_every_function_has_the_same_times_in_every_format(name, case, tmp_path):
    path, stacks = by_command(name, case, tmp_path)
    assert_same(READERS[name](path), times_in(stacks))


@pytest.mark.parametrize("case", CASES)
def test_folded_has_the_same_total_to_half_a_period_a_line(case, tmp_path):
    path, stacks = by_command("folded", case, tmp_path)
    text = path.read_text()
    (root,) = [title for title in consumers.flame_titles(text) if title.startswith("all (")]
    periods = sum(each.seconds for each in stacks) * RATE
    assert int(re.sub(r"\D", "", root)) == pytest.approx(periods, abs=text.count("\n") / 2)


@pytest.mark.parametrize("name", READERS)
def test_an_empty_profile_opens_and_holds_no_time(name, exported):
    assert_same(READERS[name](exported(name, profile_of())), times_of([]))


@pytest.mark.parametrize("name", READERS)
def test_awkward_names_and_deep_recursion_survive_without_a_timeline(name, exported):
    shown = {
        "</script>": "</script>",
        "a;b": "a;b",
        "two\nlines": r"two\nlines",
        "nul\0": r"nul\x00",
        "\x1b[2J": r"\x1b[2J",
        "\udc80": r"\udc80",
        'größe "\\': 'größe "\\',
        "f<int>(char)": "f<int>(char)",
        "": "[no name]",
    }
    awkward = "\udc80\0\n\x1b"
    stacks = [
        stack(5, Frame(each, "jit", awkward, -1, 2**70, library=awkward), state=awkward)
        for each in shown
    ]
    stacks.append(stack(7, *[python_frame("again")] * 5000))
    stacks = [replace(each, thread_name=awkward) for each in stacks]
    path = exported(name, profile_of(*stacks, info={"command": awkward}))
    expected = [([each], 0.005) for each in shown.values()] + [(["again"], 0.007)]
    assert_same(READERS[name](path), times_of(expected))


@pytest.mark.parametrize("name", ["firefox", "pprof", "speedscope"])
def test_more_time_than_64_bits_hold_is_refused(name, exported):
    with pytest.raises(RecordingError, match="more than this format holds"):
        exported(name, profile_of(stack(10**20, python_frame("forever"))))


def test_pprof_tells_cpu_time_from_waits_and_filters_by_label(recorded, exported):
    path, stacks = exported("pprof", recorded), Options().apply(recorded).stacks
    for flag, is_wanted in {
        "-sample_index=cpu": lambda each: each.state != "idle",
        "-tagfocus=state=spin": lambda each: each.state == "spin",
        "-tagfocus=thread=sleeper": lambda each: each.thread_name == "sleeper",
    }.items():
        assert_same(consumers.read_pprof(path, flag), times_in(filter(is_wanted, stacks)))
    assert f"of {recorded.samples} total" in consumers.pprof(path, "-top", "-sample_index=samples")
    assert f"pid:[{stacks[0].pid}]" in consumers.pprof(path, "-raw")


def test_pprof_has_inlined_calls_as_lines_of_their_hosts_location(exported):
    caller, outer = python_frame("main", line=5), jit_frame("outer", line=12)
    inner = jit_frame("inner", line=21, inlined=True)
    path = exported("pprof", profile_of(stack(3, caller, outer, inner), stack(2, caller, inner)))
    rows = re.findall(r"^(.*?) (\w+) \S+solve.py:(\d+)", consumers.pprof(path, "-raw"), re.M)
    assert [("M=" in start, name, int(line)) for start, name, line in rows] == [
        (True, "main", 5),
        (True, "inner", 21),
        (False, "outer", 12),
        (True, "inner", 21),  # its host is folded away, and `main` cannot be it
    ]


def test_pstats_shares_a_functions_time_among_its_callers(exported):
    stats = consumers.pstats_of(exported("pstats", numba_script())).stats
    caller, driver = ("/home/ada/solve.py", 1, "main"), ("/home/ada/solve.py", 10, "driver")
    *own, callers = stats["/home/ada/solve.py", 10, "Grid.step"]
    assert own == pytest.approx([290, 290, 0.29, 0.29])
    assert callers == {caller: (40, 40, 0.04, 0.04), driver: (250, 250, 0.25, 0.25)}
    assert stats[driver][4] == {caller: (350, 350, 0.0, pytest.approx(0.35))}


def places_in_order(profile, line_of=lambda frame: frame.line or frame.first_line):
    """By thread id, each sample's functions and lines."""
    threads = {}
    for line in profile._timeline():
        stacks = Options().apply(replace(profile, stacks=line.stacks)).stacks
        places = [[(f.name, line_of(f)) for f in each.frames] for each in stacks]
        threads[stacks[0].thread_id] = [places[index] for index in line.stack_indices]
    return threads


def test_speedscope_keeps_each_threads_order_and_lines(recorded, exported):
    threads = consumers.speedscope_threads(exported("speedscope", recorded))
    assert {
        int(re.search(r"thread (\d+)", name)[1]): [
            [(frame["name"], frame.get("line")) for frame in frames] for frames, _ in samples
        ]
        for name, samples in threads.items()
    } == {
        thread: [places for places, _ in groupby(samples)]
        for thread, samples in places_in_order(recorded).items()
    }


def test_a_speedscope_file_that_would_be_too_large_gives_up_order_but_no_time(
    recorded, exported, monkeypatch, capfd
):
    whole = exported("speedscope", recorded).stat().st_size
    monkeypatch.setattr(speedscope, "MOST_BYTES_OF_STACKS", 1)
    path = exported("speedscope", recorded)
    assert path.stat().st_size < whole
    assert_same(consumers.read_speedscope(path), times_in(Options().apply(recorded).stacks))
    assert "equal stacks are merged within each 100 samples" in capfd.readouterr().err


def test_firefox_shows_threads_states_inlining_and_compiles(recorded, exported):
    (run,) = recorded._runs
    with consumers.firefox(exported("firefox", recorded)) as ask:
        threads = {int(each["tid"]): each for each in ask("thread", "list")["threads"]}
        which = "--thread", threads[run.pid]["threadHandle"]
        samples = ask("thread", "samples", *which, "--include-idle")
        markers = ask("thread", "markers", *which, "--list")["flatMarkers"]
    assert {(tid, each["name"], int(each["pid"])) for tid, each in threads.items()} == {
        (each.thread_id, each.thread_name, each.pid) for each in recorded.stacks
    }
    in_state = times_of(
        ([each.state], each.seconds) for each in recorded.stacks if each.thread_id == run.pid
    ).own
    categories = {each["name"]: each for each in samples["categoryBreakdown"]["categories"]}
    assert categories["Idle"]["samples"] == pytest.approx(in_state["idle"] * 1000)
    assert categories["JIT"]["samples"] == pytest.approx(in_state["jit"] * 1000)
    assert threads[run.pid]["cpuMs"] == pytest.approx(
        (in_state.total() - in_state["idle"]) * 1000, abs=0.2
    )
    inlined = [
        each["name"] for each in samples["heaviestStack"]["frames"] if "inlineStatus" in each
    ]
    assert inlined == ["step"]
    assert sorted(each["duration"] for each in markers) == pytest.approx(
        sorted(each.wall_ns / 1e6 for each in run.compiles), abs=1e-3
    )


@pytest.mark.parametrize("selection", [{}, {"start": 3.0}])
def test_firefox_has_each_sample_at_its_time_with_its_line(selection, recorded, exported):
    profile = jitprof.load(RECORDING, **selection)
    file = consumers.firefox_file(exported("firefox", profile))
    assert file["meta"]["startTime"] == pytest.approx(recorded._runs[0].started * 1000, abs=0.01)
    shared, places = file["shared"], places_in_order(profile, lambda frame: frame.line)
    for thread, line in zip(file["threads"], profile._timeline(), strict=True):
        samples = thread["samples"]
        columns = zip(samples["stack"], accumulate(samples["timeDeltas"]), strict=True)
        nodes, times = zip(*(cell for cell in columns if cell[0] is not None), strict=True)
        starts = accumulate(map(int.__sub__, line.ends_ns, line.lengths_ns), max)
        assert times == pytest.approx([start / 1e6 for start in starts], abs=1e-3)
        lines = [shared["frameTable"]["line"][shared["stackTable"]["frame"][at]] for at in nodes]
        assert lines == [sample[-1][1] for sample in places[int(thread["tid"])]]
