"""Functions that cloudpickle sends by value, as it does for joblib and Dask."""

import pytest

import jitprof
from jitprof.analysis.source_text import Sources
from jitprof.model.stacks import function_key
from jitprof.sources.freshness import code_keys_in
from jitprof.sources.senders import files_of
from support.programs import command, python, write_program

cloudpickle = pytest.importorskip("cloudpickle")

LIBRARY = """
def make():
    def closure():
        return sum(range(4_000_000))
    return closure
"""
SENDER = """
import subprocess, sys, cloudpickle, jitprof, library
KEY = "hunter2"

def task():
    return sum(range(4_000_000)), task.__code__.co_filename

def start():
    worker = subprocess.Popen([sys.executable, "worker.py"], stdin=-1, stdout=-1)
    cloudpickle.dump([task, library.make(), lambda: sum(range(4_000_001))], worker.stdin)
    worker.stdin.flush()
    print(worker.stdout.readline().decode().strip())
    return worker
"""
WORKER = """
import pickle, sys, time
results = [each() for each in pickle.load(sys.stdin.buffer)]
time.sleep(0.6)  # until its samples are written
print(results[0][1], flush=True)
sys.stdin.read()
"""
EXPECTED = {
    "task": ("program.py", 5, "return sum(range(4_000_000)), task.__code__.co_filename"),
    "make.<locals>.closure": ("library.py", 3, "return sum(range(4_000_000))"),
    "start.<locals>.<lambda>": ("program.py", 9, SENDER.splitlines()[9].strip()),
}


def write_all(folder, ending):
    write_program(folder, LIBRARY, "library.py")
    write_program(folder, WORKER, "worker.py")
    return write_program(folder, SENDER + ending)


def places(profile):
    sources, found = Sources(profile), {}
    for stack in reversed(profile.stacks):
        for frame in (each for each in stack.frames if each.name in EXPECTED):
            source = sources.of(function_key(frame))
            text = None if isinstance(source, str) else source.line(frame.line).strip()
            found[frame.name] = frame.file.replace("\\", "/").split("/")[-1], frame.line, text
    return found


@pytest.mark.parametrize("flags", [[], ["--no-source"]])
def test_a_workers_own_recording_has_their_files_lines_and_text(tmp_path, flags):
    script = write_all(tmp_path, "start().communicate()")
    result = command("run", "-q", "--subprocesses", "-o", "out", *flags, script, cwd=tmp_path)
    assert (result.stdout, result.stderr) == (python(script, cwd=tmp_path).stdout, "")
    (worker,) = tmp_path.glob("out.*")
    expected = {name: (*x[:2], None if flags else x[2]) for name, x in EXPECTED.items()}
    assert places(jitprof.load(worker)) == expected
    assert b"hunter2" not in worker.read_bytes()


def test_so_has_the_profile_of_a_worker_that_outlives_it(tmp_path):
    ending = """
with jitprof.Profiler("out", subprocesses=True) as profiler:
    worker = start()
assert {each.file for each in profiler.profile.functions if each.name == "task"} == {__file__}
worker.communicate()
"""
    assert python(write_all(tmp_path, ending), cwd=tmp_path).stderr == ""
    assert places(jitprof.load(tmp_path / "out", *tmp_path.glob("out.*"))) == EXPECTED


def test_a_function_that_two_different_cells_could_have_defined_gets_no_file():
    first, second = (f"def sent_away(): return {number}" for number in (1, 2))
    sent = [each for each in code_keys_in(first) if each[0] == "sent_away"]
    assert files_of(sent, {"<1>": first, "<2>": second}) == {}
    assert files_of(sent, {"<1>": first, "<2>": first}) == {sent[0]: "<2>"}
