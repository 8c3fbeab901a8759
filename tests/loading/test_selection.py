"""Time ranges, threads, processes and states."""

import json
import os
import shlex
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitprof
from jitprof.analysis.notes import notes_on
from jitprof.analysis.options import Options
from jitprof.analysis.process_names import program_name
from jitprof.commands.dispatch import dispatch
from jitprof.loading.load import profile_of
from jitprof.model.selection import Selection
from jitprof.recording.constants import STOPPED, WALL_TIME, Gap, Tag
from jitprof.reports.views.by_name import VIEWS
from support.recordings import MS, VERSION_1, VERSION_2, Recording, milliseconds


@pytest.fixture
def two(tmp_path):
    """The worker starts a second after its parent."""
    parent = Recording(10, started=5000, host="a", command="main.py --fast")
    parent.thread(1, "MainThread").thread(2, "reader")
    parent.busy("ma", 0, 100).samples(("mw", 1000, 750), thread=2).busy("mb", 1000, 1100)
    worker = Recording(11, started=6000, host="a", command="/srv/worker.py 3")
    worker.thread(3, "MainThread").busy("w", 0, 200, thread=3)
    return (
        worker.progress(500, 200).write(tmp_path / "worker"),
        parent.progress(2000, 950).write(tmp_path / "parent"),
    )


@pytest.fixture
def printed(capfd):
    def run(*arguments):
        assert dispatch([*map(str, arguments)]) == 0
        return capfd.readouterr().out

    return run


@pytest.mark.parametrize(
    ("choice", "times", "duration"),
    [
        ({"start": 0}, {"ma": 100, "mw": 750, "mb": 100, "w": 200}, 2),
        ({"end": 0.05}, {"ma": 50}, 0.05),
        ({"start": 0.2, "end": 0.3}, {"mw": 50}, 0.1),
        ({"start": 0.4, "end": 0.6}, {"mw": 200}, 0.2),
        ({"start": 0.9, "end": 1.05}, {"mw": 100, "mb": 50, "w": 50}, 0.15),
        ({"start": 1.15, "end": 1e300}, {"w": 50}, 0.85),
        ({"pids": [11]}, {"w": 200}, 0.5),
        ({"pids": [11], "end": 1.1}, {"w": 100}, 0.1),
        ({"threads": ["MainThread"]}, {"ma": 100, "mb": 100, "w": 200}, 2),
        ({"threads": [2, "3"]}, {"mw": 750, "w": 200}, 2),
        ({"threads": "MainThread", "pids": 10, "start": 1}, {"mb": 100}, 1),
    ],
)
def test_a_selection_keeps_just_its_time(two, choice, times, duration):
    profile = jitprof.load(*two, **choice)
    assert milliseconds(profile) == times
    assert profile.duration == pytest.approx(duration)
    assert profile.unsampled_seconds == pytest.approx(0, abs=1e-9)
    assert sum(each.seconds for each in profile._code_samples) == pytest.approx(profile.seconds)
    assert sum(sum(line.lengths_ns) for line in profile._timeline()) == sum(times.values()) * MS


@pytest.mark.parametrize(("fixture", "end"), [(VERSION_1, 0.06), (VERSION_2, 3.3)])
@settings(max_examples=20)
@given(share=st.floats(0.95, 1))
def test_two_ranges_that_meet_add_up_to_the_whole(fixture, end, share):
    edge = share * end
    whole, *parts = (jitprof.load(fixture, **x) for x in ({}, {"end": edge}, {"start": edge}))
    for measure in "seconds", "duration":
        assert sum(getattr(x, measure) for x in parts) == pytest.approx(getattr(whole, measure))


def test_the_timeline_counts_from_the_earliest_recording(two):
    lines = {line.stacks[0].thread_id: line for line in jitprof.load(*two, end=1.001)._timeline()}
    assert (lines[3].started_ns, list(lines[3].ends_ns)) == (1000 * MS, [MS])
    assert (lines[2].started_ns, list(lines[2].ends_ns)) == (0, [1000 * MS])


def test_unsampled_time_and_drops_are_those_of_the_range():
    made = Recording().busy("a", 0, 10).busy("a", 150, 250).progress(250, 110)
    made.busy("a", 250, 300).progress(500, 360, lost=4, throttled=6)

    def measured(start, end):
        profile = profile_of([("made", bytes(made))], Selection(start, end))
        return round(profile.unsampled_seconds, 6), profile.lost, profile._runs[0].throttled

    assert measured(0, 0.125) == (0, 0, 0)
    assert measured(0.25, None) == (0.2, 4, 6)
    assert measured(0.25, 0.375) == (0.1, 4, 6)


def test_a_compile_is_cut_by_its_own_time_in_the_range():
    made = Recording(started=900).busy("a", 0, 400).busy("a", 0, 9, thread=2).progress(400)
    made.compile(1, 0, 300, cpu=200).compile(2, 0, 100, cpu=100, parent=1)
    made.compile(3, 350, 360, cpu=10, thread=2)

    def compiled(**choice):
        (run,) = profile_of([("made", bytes(made))], Selection(**choice))._runs
        return {each.name: round(each.seconds, 6) for each in run.compiles}

    assert compiled(end=0.15) == {"f1": 0.05, "f2": 0.1}
    assert compiled(start=0.2) == {"f1": 0.1, "f3": 0.01}
    assert compiled(threads=(2,)) == {"f3": 0.01}


def test_one_thread_of_a_balanced_region_is_not_found_unbalanced():
    profile = jitprof.load(VERSION_2, threads=["MainThread"])
    for view in "summary", "findings":
        kinds = {each.kind for each in VIEWS[view](profile, Options()).findings}
        assert "scalar_loop" in kinds
        assert "unbalanced" not in kinds


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"pids": [10, 12]}, "no recording is of process 12; choose from 10, 11"),
        ({"threads": ["redder"]}, r"no thread redder was sampled; choose from .*reader \(2\)"),
        ({"threads": ["reader"], "pids": [11]}, r"choose from MainThread \(3\)$"),
        ({"start": 3}, "no sample lies in the range from 3 s on; recording ran from 0 to 2.000 s"),
        ({"start": 2, "end": 1}, "must end after it starts"),
        ({"start": -1}, "start must be a number of seconds"),
        ({"end": float("nan")}, "end must be a number of seconds"),
        ({"pids": ["10"]}, "pids must be one or more numbers"),
        ({"states": ["jit", "gc"]}, "no sample has the state gc; choose from jit$"),
        ({"states": [1]}, "states must be one or more names"),
        ({"threads": []}, "threads must be one or more names or ids"),
    ],
)
def test_a_selection_of_nothing_says_what_there_is(two, choice, cause):
    with pytest.raises(jitprof.JitprofError, match=cause):
        jitprof.load(*two, **choice)


@pytest.fixture
def in_states(tmp_path):
    made = Recording().state("G", "gc").state("C", "compiler").compile(1, 130, 150, cpu=20)
    made.busy("a", 0, 100).busy("bG", 100, 130).busy("cC", 130, 150).busy("dG", 0, 10, thread=2)
    return made.progress(200, 200).write(tmp_path / "states")


@pytest.mark.parametrize(
    ("choice", "times"),
    [
        ({"states": ["jit"]}, {"a": 100}),
        ({"states": "gc"}, {"b": 30, "d": 10}),
        ({"states": ["jit", "compiler"]}, {"a": 100, "c": 20}),
        ({"states": ["gc"], "threads": [1], "end": 0.11}, {"b": 10}),
    ],
)
def test_a_choice_of_states_keeps_just_their_time_and_compiles(in_states, choice, times):
    profile = jitprof.load(in_states, **choice)
    assert milliseconds(profile) == times
    assert profile.unsampled_seconds == pytest.approx(0, abs=1e-9)
    assert sum(each.seconds for each in profile._code_samples) == pytest.approx(profile.seconds)
    assert sum(sum(line.lengths_ns) for line in profile._timeline()) == sum(times.values()) * MS
    assert len(profile._runs[0].compiles) == ("c" in times)


def test_every_command_takes_states_and_shares_are_of_those(in_states, printed):
    assert printed("export", in_states, "-f", "folded", "--state", "jit") == "a_[j] 100\n"
    summary = " ".join(printed("report", in_states, "--state", "gc").split())
    assert "Shares are of the selected running time, 0.040 s" in summary
    assert "0.030 75.0% 75.0% b" in summary
    assert summary.endswith("--state gc --view tree")
    annotated = printed("annotate", in_states, "--json", "--state", "gc", "--state", "jit")
    assert json.loads(annotated)["run_seconds"] == pytest.approx(0.14)


def test_states_can_be_chosen_from_folded_stacks(tmp_path):
    (path := tmp_path / "stacks.folded").write_text("a_[j] 30\nb 10\n")
    assert [each.frames[-1].name for each in jitprof.load(path, states=["jit"]).stacks] == ["a"]


def test_every_command_takes_the_selection(two, printed):
    flags = shlex.split("--from 0.05 --to 1.02 --thread MainThread --thread 2 --pid 10")
    assert printed("export", *two, "-f", "folded", *flags) == (
        "m_[j];a_[j] 50\nm_[j];b_[j] 20\nm_[j];w_[j] 750\n"
    )
    assert printed("report", *two, *flags).endswith(f"{' '.join(flags)} --view tree\n")
    annotated = json.loads(printed("annotate", two[1], "--json", *flags))
    assert annotated["seconds"] == pytest.approx(0.82)


def test_processes_stay_apart_on_request(two, tmp_path, printed):
    same_pid = Recording(11, host="b").busy("w", 0, 30, thread=3).thread(3, "MainThread")
    files = *two, same_pid.progress(30, 30).write(tmp_path / "same_pid")
    assert printed("export", *files, "-f", "folded", "--pid", 11) == "w_[j] 230\n"
    assert printed("export", *files, "-f", "folded", "--pid", 11, "--by-process") == (
        "process 11 on a (worker.py);w_[j] 200\nprocess 11 on b;w_[j] 30\n"
    )
    tree = json.loads(printed("report", *two, "--view", "tree", "--by-process", "--json"))
    roots = [node["name"] for node in tree["nodes"] if node["depth"] == 0]
    assert roots == ["process 10 (main.py)", "process 11 (worker.py)"]
    rows = json.loads(printed("report", *files, "--view", "processes", "--json"))["processes"]
    assert [(row["host"], row["pid"], row["threads"], row["samples"]) for row in rows] == [
        ("a", 10, 2, 201),
        ("a", 11, 1, 200),
        ("b", 11, 1, 30),
    ]
    assert len(VIEWS["threads"](jitprof.load(*files), Options()).threads) == 4


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("'my jobs/run it.py' -v", "run it.py"),
        ("/env/bin/python3.12 -X dev -u -m pytest -q", "-m pytest"),
        ("python -c print('", "-c"),
        ("python", "python"),
    ],
)
def test_a_process_is_named_after_its_program(command, name):
    assert program_name(command) == name


def test_a_file_named_twice_counts_once(two, tmp_path):
    os.link(two[0], tmp_path / "hard")
    (tmp_path / "soft").symlink_to(two[0])
    assert jitprof.load(two[0], two[0], tmp_path / "hard", tmp_path / "soft").samples == 200


def test_a_thousand_files_make_one_screenful(tmp_path, printed):
    made = (Recording(pid).busy("ab", 0, 3).add(Tag.NODES, b"") for pid in range(1, 1001))
    summary = printed("report", *(each.write(tmp_path / str(at)) for at, each in enumerate(made)))
    assert "Samples: 3,000" in summary
    assert "997 more of the recordings are damaged" in summary
    assert len(summary) < 24 * 80


def test_merging_the_two_modes_gives_a_note():
    cpu, wall = (bytes(Recording().progress(1, flags=STOPPED | mode)) for mode in (0, WALL_TIME))
    (note,) = notes_on(profile_of([("a", cpu), ("b", wall)]))
    assert "CPU-mode and wall-mode" in note
    assert not notes_on(profile_of([("a", wall), ("b", wall)]))


def test_every_drop_is_counted_and_shown(tmp_path, printed):
    made = Recording().busy("a", 0, 998).nodes([(0, Gap.OVERFLOW, 0)], first=9)
    made.samples((9, 999), (9, 1000)).add(Tag.LEAVES, struct.pack("<II", 99, 5))
    path = made.progress(1000, 1000, lost=3, throttled=4).write(tmp_path / "dropping")
    counts = json.loads(printed("report", path, "--json"))
    assert [counts[x] for x in ("overflowed", "lost", "put_off", "damaged_parts")] == [2, 3, 4, 1]
    assert "3 lost; 4 throttled; 2 incomplete (0.2%), all [too many stacks]" in printed(
        "report", path
    )
    damage, lost, overflow = notes_on(jitprof.load(path))
    assert "damaged in 1 place; all but 20 bytes" in damage
    assert "lost 3 samples" in lost
    assert "[too many stacks] stands for those of 2 samples" in overflow
