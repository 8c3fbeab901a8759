"""Austin's files, in the layouts that its version 3.7 and `mojo2austin` write."""

import gzip

import pytest

import jitprof
from jitprof import Frame
from jitprof.analysis.options import Options
from jitprof.loading.load import profile_of
from jitprof.reports.exports import pprof
from jitprof.reports.exports.pprof_schema import message_class
from support.imports import show_in_every_way
from support.programs import command

pytestmark = pytest.mark.short

HEAD = "# austin: 3.7.0\n# interval: 100\n# mode: {}\n\n"
MAIN = "P7;T0:9;app.py:<module>:9"


def opened(samples, mode="wall"):
    return profile_of([("in", (HEAD.format(mode) + samples).encode())])


def test_its_microseconds_are_seconds_on_files_and_lines(tmp_path):
    samples = f"{MAIN};app.py:work:5 500000\n{MAIN};app.py:work:6 250000\n"
    samples += f"{MAIN};app.py:work:5 250000\n\n# duration: 1200000\n"
    (tmp_path / "in").write_text(HEAD.format("cpu") + samples)
    profile = jitprof.load(tmp_path / "in")
    assert [(x.frames[-1], x.samples, x.seconds) for x in profile.stacks] == [
        (Frame("work", "python", "app.py", line=5), 2, pytest.approx(0.75)),
        (Frame("work", "python", "app.py", line=6), 1, pytest.approx(0.25)),
    ]
    summary = command("report", "in", cwd=tmp_path).stdout
    assert summary.startswith("in: 1.00 s of CPU time in 1.20 s\n")
    assert "Imported: Austin, asked for 10000 Hz" in summary
    assert "Note" not in summary
    show_in_every_way(profile)


@pytest.mark.parametrize(
    ("label", "frame"),
    [
        ("C:\\my app\\a.py:A.f:3", Frame("A.f", "python", "C:\\my app\\a.py", line=3)),
        ("<frozen os>:f:0", Frame("f", "python", "<frozen os>")),
        ("/bin/tool:f:3", Frame("f", "python", "/bin/tool", line=3)),
        ("/lib/libx.so.6:ns::f:0", Frame("ns::f", "native", library="/lib/libx.so.6")),
        ("native@7f00:f:0", Frame("f", "native")),
        ("/src/a.c:f:3", Frame("f", "native", "/src/a.c", line=3)),
    ],
)
def test_a_frame_is_a_file_a_name_and_a_line(label, frame):
    assert opened(f"{MAIN};{label} 1").stacks[0].frames[1] == frame


def test_waits_collections_and_unread_stacks_are_told_apart():
    samples = f"{MAIN} 5,1,0\n{MAIN} 4,0,-8\n{MAIN};:GC: 3,0,0\nP7;T0:9;:INVALID: 2,0,0\nP7;T0:9 1"
    profile = opened(samples, "full")
    assert profile.unsampled_seconds == pytest.approx(0)
    assert [(x.frames[-1].name, x.state, x.complete) for x in profile.stacks] == [
        ("<module>", "idle", True),
        ("<module>", "interpreter", True),
        ("<module>", "gc", True),
        ("[Python frames in doubt]", "unknown", False),
        ("[no Python frame]", "unknown", True),
    ]


def test_wall_mode_claims_no_state_and_no_cpu_time():
    profile = opened(f"{MAIN} 5")
    assert profile.stacks[0].state == "unknown"
    message = message_class("Profile").FromString(gzip.decompress(pprof.export(profile, Options())))
    assert [message.string_table[each.type] for each in message.sample_type] == ["samples", "wall"]


def test_its_processes_and_threads_can_be_chosen(tmp_path):
    path = tmp_path / "in"
    path.write_text(HEAD.format("wall") + "P1;T1;a.py:f:1 1\nP2;T0:2;a.py:f:1 2\nP2;T0:io 4\n")
    assert jitprof.load(path, pids=[2]).seconds == pytest.approx(6e-6)
    assert jitprof.load(path, threads=[2]).seconds == pytest.approx(2e-6)
    assert jitprof.load(path, threads=["io"]).seconds == pytest.approx(4e-6)


def test_the_programs_own_output_is_skipped_with_a_note():
    profile = opened(f"step 12\n{MAIN} 5\n")
    assert profile.seconds == pytest.approx(5e-6)
    assert profile._runs[0].warnings == ("in: skipped 1 line that holds no stack, line 5",)


def test_bytes_are_not_taken_for_time_nor_a_binary_file_for_text(tmp_path):
    with pytest.raises(jitprof.JitprofError, match="Austin's memory mode"):
        opened(f"{MAIN} 4096\n", "memory")
    (tmp_path / "in").write_bytes(b"MOJ\x03\x01austin\x003.7.0\x00")
    with pytest.raises(jitprof.JitprofError, match="convert it with mojo2austin"):
        jitprof.load(tmp_path / "in")
