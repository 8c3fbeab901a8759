"""Folded stacks as input, and what holds for every imported file."""

import gzip
import io
import json
import os
import random
import re
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import jitprof
from jitprof.analysis.notes import notes_on
from jitprof.analysis.options import Options
from jitprof.commands.saving import check_output
from jitprof.loading.load import profile_of
from jitprof.model.selection import EVERYTHING, Selection
from jitprof.reports.annotate.source import annotate
from jitprof.reports.exports import firefox, pprof, pstats, speedscope
from jitprof.reports.exports.folded import export
from jitprof.reports.exports.pprof_schema import message_class
from jitprof.reports.views.by_name import VIEWS, write_json, write_text
from support.imports import SAMPLES, show_in_every_way, vmprof_file
from support.programs import command

RECORDING = Path(__file__).parents[1] / "fixtures" / "version-2.jitprof"
PLAIN = "main;work 12\nmain;rest 3\n"


def opened(data):
    return profile_of([("in", data.encode() if isinstance(data, str) else data)])


def counts(profile):
    return {";".join(f.name for f in each.frames): each.samples for each in profile.stacks}


def summary_of(profile):
    write_text(VIEWS["summary"](profile, Options()), stream := io.StringIO())
    return stream.getvalue()


@pytest.mark.short
@pytest.mark.parametrize(
    "data",
    [
        PLAIN,
        PLAIN.strip(),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(" ", "\t"),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        "\n# taken in 2024\n// on host 7\n  main;work   12 \n\nmain;rest 3\nmain;never 0\n",
        "main;work 5\nmain;rest 3.0\nmain;work 0.7e1\n",
    ],
)
def test_folded_stacks_read_the_same_however_they_are_saved(data):
    profile = opened(data)
    assert counts(profile) == {"main;work": 12, "main;rest": 3}
    assert profile.seconds == 15
    assert profile.unit == "count"
    assert profile._runs[0].warnings == ()


@pytest.mark.parametrize("title", ["My profile", "Profile of March 2024"])
def test_lines_without_a_stack_get_one_warning(title):
    profile = opened(f"\n{title}\n{PLAIN}main;less -4\nmain;to")
    assert counts(profile) == {"main;work": 12, "main;rest": 3}
    assert notes_on(profile)[0] == "in: skipped 3 lines that hold no stack; the first is line 2"


def test_a_stretch_of_zeros_costs_only_its_line():
    profile = opened(PLAIN + "main;\0\0\0rk 4\n")
    assert (profile.samples, len(profile._runs[0].warnings)) == (15, 1)


def test_names_keep_their_spaces_and_numbers_and_counts_their_fractions():
    profile = opened("worker 1 4\nworker 1;step 2 0.25\nworker 1;f(int, char) 2\n")
    assert counts(profile) == {"worker 1": 4, "worker 1;step 2": 1, "worker 1;f(int, char)": 2}
    assert profile.seconds == 6.25


@pytest.mark.parametrize(
    ("label", "frame"),
    [
        ("f", jitprof.Frame("f", "unknown")),
        ("f_[j]", jitprof.Frame("f", "jit")),
        ("f_[i]", jitprof.Frame("f", "jit", inlined=True)),
        ("f_[k]", jitprof.Frame("f", "native")),
        ("f (a b.py:12)", jitprof.Frame("f", "python", "a b.py", line=12)),
        ("f (C:\\P (x86)\\a.py:0)", jitprof.Frame("f", "python", "C:\\P (x86)\\a.py")),
        ("f (<frozen os>:3)", jitprof.Frame("f", "python", "<frozen os>", line=3)),
        ("f (libm.so.6)", jitprof.Frame("f", "native", library="libm.so.6")),
        ("f(int (*)()) (a.cc:3)", jitprof.Frame("f(int (*)())", "unknown", "a.cc", line=3)),
        ("a.py:A.f:12", jitprof.Frame("A.f", "python", "a.py", line=12)),
        ("f (a.py);L12", jitprof.Frame("f", "python", "a.py", line=12)),
        ("thread (0x7F)", jitprof.Frame("thread (0x7F)", "unknown")),
    ],
)
def test_a_frame_is_what_its_label_says(label, frame):
    (stack,) = opened(f"main;{label} 1").stacks
    assert (stack.frames[1], stack.complete) == (frame, True)


def test_an_export_comes_back_with_its_counts_and_its_gaps():
    text = "main;[unknown code];solve_[j];helper_[i] 997\nmain;work 1994\n"
    profile = opened(text)
    assert b"".join(export(profile, Options())).decode() == text
    assert [(each.seconds, each.complete) for each in profile.stacks] == [
        (1994, True),
        (997, False),
    ]
    assert "all [unknown code]" in summary_of(profile)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("main;work 12 14\nmain;rest 3 0\n", "ambiguous: every stack ends in two numbers"),
        ("Dear reader,\nhello.\n", "none of its first lines is a folded stack"),
        ("x = 1\ny = 2\n", "none of its first lines is a folded stack"),
        ("import os\nimport sys\ndef f():\n    return 1\n", "hardly any of its first lines"),
        (b"\x7fELF\x02\x01\x01\0 1\n", "in is not a jitprof recording$"),
        (gzip.compress(b"\x0a\x04pprof", mtime=0), "in is not a jitprof recording$"),
        ("# rate: 99 Hz\na;b 1\n# rate: 100 Hz", "states two rates, 99 and 100 Hz"),
        ("a;b 1e999", "counts that add up to more than"),
        ("a;" * 20_000 + "b 1", "a stack of 20,001 frames"),
        ("a;" + "b" * (2**20 + 1) + " 1", "a name of 1,048,577 characters"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_file_that_is_no_profile_or_beyond_a_limit_is_refused_with_the_cause(data, cause):
    with pytest.raises(jitprof.JitprofError, match=cause):
        opened(data)


def test_a_foreign_file_is_refused_before_its_end():
    reader, writer = os.pipe()  # which is not closed in time, so it has no end
    feeder = threading.Thread(target=os.write, args=(writer, b"no stack\n" * 30_000))
    feeder.start()
    try:
        with pytest.raises(jitprof.JitprofError, match="not a jitprof recording"):
            jitprof.load(f"/dev/fd/{reader}")
    finally:
        feeder.join()
        os.close(reader)
        os.close(writer)


@pytest.mark.parametrize("view", VIEWS)
def test_no_view_of_counts_speaks_of_seconds(view):
    profile = opened("main (a.py:1);work (a.py:5) 1234\nmain (a.py:2);[importing] 0.5\n")
    report = VIEWS[view](profile, Options())
    write_text(report, text := io.StringIO())
    write_json(view, report, document := io.StringIO(), profile.unit)
    assert not re.search(r"seconds|\d s\b", text.getvalue() + document.getvalue())
    assert json.loads(document.getvalue())["unit"] == "count"
    if view in ("summary", "flat", "tree", "callers", "lines", "threads", "processes"):
        assert "1,234" in text.getvalue()


def test_annotate_and_the_exports_have_the_counts_too(tmp_path):
    profile, options = opened("main (a.py:1);work (a.py:5) 1234\n"), Options()
    write_text(annotate(profile, options), text := io.StringIO())
    assert "100.0% total (count 1,234)" in text.getvalue()
    (thread,) = json.loads(speedscope.export(profile, options))["profiles"]
    assert (thread["unit"], thread["weights"]) == ("none", [1234])
    (thread,) = json.loads(gzip.decompress(firefox.export(profile, options)))["threads"]
    assert (thread["samples"]["weightType"], sum(thread["samples"]["weight"])) == ("samples", 1234)
    message = message_class("Profile").FromString(gzip.decompress(pprof.export(profile, options)))
    assert [message.string_table[each.unit] for each in message.sample_type] == ["count"]
    assert [each.value for each in message.sample] == [[1234]]
    with pytest.raises(jitprof.JitprofError, match="pstats holds only seconds"):
        pstats.export(profile, options)


def test_diff_compares_counts_as_counts_and_never_with_seconds(tmp_path):
    (tmp_path / "old").write_text("main;work 1000\n")
    (tmp_path / "new").write_text("main;work 2000\n")
    result = command("diff", "old", "new", "--fail-over", "10", cwd=tmp_path)
    assert (result.returncode, result.stdout.startswith("Self counts per run")) == (1, True)
    assert "1000.000 counts to 2000.000 counts" in result.stderr
    total = json.loads(command("diff", "old", "new", "--json", cwd=tmp_path).stdout)["total"]
    assert (total["old_count"], total["new_count"]) == (1000, 2000)
    mixed = command("diff", "old", RECORDING, cwd=tmp_path)
    assert (mixed.returncode, "old has counts in no stated unit" in mixed.stderr) == (2, True)


def test_the_summary_of_folded_stacks_invents_nothing():
    text = summary_of(opened(PLAIN))
    assert text.startswith("in: a total count of 15\n")
    assert not [word for word in ("Clock", "lost", "unfinished", "unsampled") if word in text]


@pytest.mark.parametrize(
    ("choice", "cause"), [({"end": 1}, "no time range"), ({"pids": [1]}, "no process")]
)
def test_what_a_file_does_not_hold_cannot_be_selected(tmp_path, choice, cause):
    (tmp_path / "in").write_text(PLAIN)
    with pytest.raises(jitprof.JitprofError, match=f"{cause} can be chosen from .*in: "):
        jitprof.load(RECORDING, tmp_path / "in", **choice)


def test_imports_merge_with_a_recording_and_leave_its_figures_alone(tmp_path):
    (tmp_path / "a").write_text(PLAIN)
    with pytest.raises(jitprof.JitprofError, match="a has counts in no stated unit, and "):
        jitprof.load(tmp_path / "a", RECORDING)
    (tmp_path / "a").write_text(f"# rate: 50 Hz\n{PLAIN}")
    assert jitprof.load(tmp_path / "a").seconds == pytest.approx(0.3)
    (tmp_path / "b").write_bytes(vmprof_file(SAMPLES))
    own, merged = jitprof.load(RECORDING), jitprof.load(tmp_path / "a", RECORDING, tmp_path / "b")
    assert merged.samples == own.samples + 15 + len(SAMPLES)
    assert merged.unsampled_seconds == pytest.approx(own.unsampled_seconds)
    (clock,) = (line for line in summary_of(own).splitlines() if line.startswith("Clock"))
    assert f"{clock}. Imported: folded stacks, asked for 50 Hz and vmprof" in summary_of(merged)
    show_in_every_way(merged)


def test_the_commands_open_a_file_by_its_content(tmp_path):
    (tmp_path / "in.jitprof").write_text(PLAIN + "oops\n")
    result = command("export", "-f", "folded", "in.jitprof", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "main;rest 3\nmain;work 12\n")
    assert result.stderr.count("skipped 1 line that holds no stack, line 3") == 1


def test_an_input_or_a_vmprof_file_is_no_place_for_output(tmp_path):
    folded, link, other = (str(tmp_path / name) for name in ("a", "link", "b"))
    Path(folded).write_text(PLAIN)
    Path(other).write_bytes(vmprof_file(SAMPLES))
    os.link(folded, link)
    with pytest.raises(jitprof.JitprofError, match="is one of the files to read"):
        check_output(link, ["missing", folded])
    with pytest.raises(jitprof.JitprofError, match="is a vmprof file"):
        check_output(other, [folded])
    check_output(folded, [other], force=True)


@pytest.mark.parametrize(
    "seed",
    [
        b"# note\nmain (a.py:3);f_[j];g_[i] 12\nmain (a.py:4);[too deep];h (x.so) 2.5\n",
        b"# austin: 3\n# interval: 100\nP1;T0:2;a.py:f:3;:GC: 50,0,8\nP2;T3;:INVALID: 7\n",
        vmprof_file(SAMPLES, mode=16),
        vmprof_file([(1, 0, [3, 10, 1, 12])] * 3, mode=2),
        vmprof_file([(1, 0, [7, 9, 6, 64, 3, 12, 3, 10, 1, 10])] * 3, version=6, mode=8),
    ],
    ids=["folded", "austin", "real time", "lines", "pypy"],
)
def test_a_mangled_file_is_shown_or_refused(seed):
    chance, shown = random.Random(6), 0
    for _ in range(150):
        data = bytearray(seed)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data))
            new = chance.choice([chance.randbytes(1), b"\xff" * 8, b"\0", b";", b" ", b"9e9"])
            data[at : at + chance.choice([len(new)] * 5 + [0, 99])] = new
        selection = chance.choice([EVERYTHING] * 4 + [Selection(0.002, 0.5)])
        profile = None
        with suppress(jitprof.JitprofError):
            profile = profile_of([("fuzzed", bytes(data))], selection)
        if profile:
            show_in_every_way(profile)
            shown += 1
    assert shown > 30
