"""What reports say of child processes, and when a recording counts as finished."""

import json
import multiprocessing
import re
import shutil
import sys

import pytest

import jitprof
from jitprof.analysis.children import children_seconds
from jitprof.analysis.comparison.sides import runs_in
from jitprof.analysis.notes import notes_on
from support.live import running
from support.programs import command, profile_program, python, run_program, write_program
from support.stacks import seconds, under

WORK = """
import multiprocessing, os, signal, subprocess, sys, threading, time

def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(1000))  # hot
"""
POOL = f"""{WORK}
if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        pool.apply(spin, (0.3,))
"""
FORK = f"""{WORK}
if os.fork() == 0:
    spin(0.2)
    os._exit(0)
os.wait()
"""
TICK = 0.01  # /proc rounds user and system time down to these


def seconds_in_note(text):
    (found,) = re.findall(r"child processes took ([\d.]+) s", " ".join(text.split()))
    return float(found)


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_the_summary_says_what_unfollowed_children_took(tmp_path, method):
    summary = command("run", write_program(tmp_path, POOL), method, cwd=tmp_path).stderr
    assert seconds_in_note(summary) >= 0.3 - 2 * TICK
    assert "--subprocesses" in summary


def test_childrens_time_counts_if_they_still_run_and_not_from_before_the_start(tmp_path):
    source = f"""{FORK}
import jitprof
with jitprof.Profiler("out"):
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        spin(0.3)
        os.write(writer, b"%f" % time.process_time())
        signal.pause()
    print(float(os.read(reader, 100)))
os.kill(pid, signal.SIGKILL)
"""
    spent = float(run_program(tmp_path, source))
    (note,) = notes_on(jitprof.load(tmp_path / "out"))
    assert seconds_in_note(note) == pytest.approx(spent, abs=5 * TICK)


def test_attach_says_what_the_children_took_meanwhile(tmp_path):
    source = f"""{WORK}
import jitprof
jitprof.listen()
print("ready")
while not (os.path.exists("out") and os.path.getsize("out")):
    time.sleep(0.01)
if os.fork() == 0:
    spin(0.4)
    os._exit(0)
os.wait()
"""
    with running(tmp_path, source) as target:
        summary = command("attach", target.pid, "-o", "out", cwd=tmp_path).stdout
    assert seconds_in_note(summary) > 0.2  # its last look may be just before the child's end


@pytest.fixture(scope="module", params=["out", "out-{pid}.jitprof"])
def family(request, tmp_path_factory):
    """The first recording of a run whose child did the work."""
    folder = tmp_path_factory.mktemp("family")
    script = write_program(folder, f"{FORK}print(os.getpid())")
    result = command("run", "-q", "--subprocesses", "-o", request.param, script, cwd=folder)
    return folder / request.param.format(pid=int(result.stdout))


@pytest.mark.parametrize("reader", ["report", "report --view flat", "export -f folded", "annotate"])
def test_a_reader_includes_the_runs_children_and_says_so(family, reader):
    result = command(*reader.split(), family.name, cwd=family.parent)
    assert "spin" in result.stdout
    assert "includes 1 recording of the run's child" in result.stdout + result.stderr


def test_each_recording_counts_once_and_a_child_brings_no_others(family):
    root, child = jitprof.load(family)._runs
    assert [run.path for run in jitprof.load(child.path)._runs] == [child.path]
    assert [run.path for run in jitprof.load(family, children=False)._runs] == [root.path]
    result = command("annotate", root.path, child.path, "spin", "--json", cwd=family.parent)
    (function,) = json.loads(result.stdout)["functions"]
    expected = seconds(under(jitprof.load(child.path).stacks, "spin"))
    assert (function["total_seconds"], result.stderr) == (pytest.approx(expected), "")


def test_a_recording_that_was_moved_away_from_its_children_says_what_is_missing(family, tmp_path):
    (note,) = notes_on(jitprof.load(shutil.copy(family, tmp_path)))
    assert seconds_in_note(note) >= 0.2 - 2 * TICK


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_pool_that_terminates_its_workers_leaves_nothing_unfinished(tmp_path, method):
    script = write_program(tmp_path, POOL)
    summary = command("run", "--subprocesses", script, method, cwd=tmp_path).stderr
    assert "spin" in summary
    assert "unfinished" not in summary


def test_a_child_that_is_killed_is_unfinished(tmp_path):
    source = FORK.replace("os._exit(0)", "os.kill(os.getpid(), signal.SIGKILL)")
    profile = profile_program(tmp_path, source, "--subprocesses")
    assert [run.finished for run in profile._runs] == [True, False]


@pytest.mark.also_on("macos")
@pytest.mark.short
@pytest.mark.parametrize("threads", [0, 1])
@pytest.mark.parametrize("leave", ["_exit(status=0)", "execlp('true', 'true')"])
def test_a_clean_exit_or_an_exec_loses_nothing(tmp_path, leave, threads):
    source = f"""{WORK}
from os import _exit, execlp
for _ in range({threads}):
    threading.Thread(target=time.sleep, args=(1000,)).start()
spin(0.1)
{leave}
"""
    profile = profile_program(tmp_path, source)
    assert profile._runs[0].finished
    assert seconds(under(profile.stacks, "spin")) > 0.05


@pytest.mark.also_on("macos")
@pytest.mark.short
def test_the_ways_out_look_and_fail_as_they_do_unprofiled(tmp_path):
    source = f"""{WORK}
import traceback
print(os._exit, os.execv, os.kill, os.execve in os.supports_fd)
for call in ("os._exit()", "os._exit('')", "os.execv(__file__, ['x'])", "os.kill(2**30, 15)"):
    try:
        eval(call)
    except Exception:
        traceback.print_exc(file=sys.stdout)
spin(0.1)
sys.stdout.flush()
os._exit(3)
"""
    script = write_program(tmp_path, source)
    plain = python(script, cwd=tmp_path)
    profiled = command("run", "--subprocesses", "-o", "out", script, cwd=tmp_path)
    assert (profiled.returncode, profiled.stdout, profiled.stderr) == (3, plain.stdout, "")
    profile = jitprof.load(tmp_path / "out")
    assert under(profile.stacks, "spin")
    assert not profile._runs[0].finished


def test_the_resource_tracker_of_a_fork_of_multiprocessing_is_left_out(tmp_path):
    (tmp_path / "pools").mkdir()
    write_program(tmp_path / "pools", f"{WORK}\ndef main(): spin(0.05)", "resource_tracker.py")
    tracker = [sys.executable, "-c", "from pools.resource_tracker import main; main()"]
    profile = profile_program(tmp_path, f"{WORK}\nsubprocess.run({tracker})", "--subprocesses")
    assert len(profile._runs) == 1


def test_a_childs_start_up_and_exit_and_a_resource_tracker_are_not_called_missing(tmp_path):
    (tmp_path / "pools").mkdir()
    slow = f"{WORK}\nif 'child' in sys.argv: spin(0.4)"
    write_program(tmp_path / "pools", slow, "sitecustomize.py")
    tracker = f"{WORK}\ndef main(): spin(0.4); print(); input()"
    write_program(tmp_path / "pools", tracker, "resource_tracker.py")
    child = f"""{WORK}
class Slow:
    def __del__(self, now=time.process_time):
        end = now() + 0.4
        while now() < end: pass
slow = Slow()
spin(0.05)
"""
    source = f"""{WORK}
subprocess.run([sys.executable, "-c", {child!r}, "child"], check=True)
call = [sys.executable, "-uc", "from pools.resource_tracker import main; main()"]
tracker = subprocess.Popen(call, stdin=-1, stdout=-1, stderr=subprocess.DEVNULL)
assert tracker.stdout.readline()
"""
    environment = {"PYTHONPATH": str(tmp_path / "pools")}
    profile = profile_program(tmp_path, source, "--subprocesses", env=environment)
    assert children_seconds(profile._runs) > 0.8
    assert not [note for note in notes_on(profile) if "child processes took" in note]


def test_what_another_program_took_is_missing_however_many_children_are_recorded(tmp_path):
    other = [sys.executable, "-I", "-c", f"{WORK}spin(0.4)"]
    source = f"{FORK.replace('0.2', '0.05') * 3}subprocess.run({other})"
    notes = notes_on(profile_program(tmp_path, source, "--subprocesses"))
    assert seconds_in_note(" ".join(notes)) >= 0.4 - 2 * TICK


def test_diff_takes_each_recording_of_a_family_once(family):
    paths = [run.path for run in jitprof.load(family)._runs]
    for named in paths[:1], paths:
        (profile,) = runs_in(named)
        assert [run.path for run in profile._runs] == paths


def test_source_that_is_sampled_after_a_failed_exec_is_kept(tmp_path):
    write_program(tmp_path, WORK, "work.py")
    source = f"""{WORK}
import contextlib, work
spin(0.05)
with contextlib.suppress(PermissionError):
    os.execv(__file__, ["program"])
work.spin(0.05)
"""
    (run,) = profile_program(tmp_path, source)._runs
    assert str(tmp_path / "work.py") in run.sources
