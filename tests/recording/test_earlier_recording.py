"""A new recording keeps the one that was in its place, as FILE~."""

import os

import pytest

import jitprof
from jitprof._native import ffi, lib
from support.live import running
from support.programs import command

FORK = """
import os, time
if os.fork() == 0:
    while time.process_time() < 0.05: pass
    os._exit(0)
os.wait()
"""


def files(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


def record_from_python(path):
    with jitprof.Profiler(path):
        pass


def record_from_c(path):
    name = ffi.new("char[]", os.fsencode(path))
    if lib.jitprof_start(ffi.new("jitprof_options *", {"path": name})):
        raise jitprof.JitprofError(ffi.string(lib.jitprof_error()).decode())
    lib.jitprof_stop()


either_recorder = pytest.mark.parametrize("record", [record_from_python, record_from_c])


def test_a_run_keeps_the_last_one_with_its_children_and_drops_the_one_before(tmp_path):
    for _ in range(2):
        command("run", "-q", "--subprocesses", "-o", "out", "-c", FORK, cwd=tmp_path)
    earlier = files(tmp_path, "out") | files(tmp_path, "out.*")
    assert command("run", "-o", "out", "-c", "import nothing", cwd=tmp_path).returncode == 1
    kept = {name.replace("out", "out~"): data for name, data in earlier.items()}
    assert files(tmp_path) == kept | files(tmp_path, "out")
    assert len(jitprof.load(tmp_path / "out~")._runs) == 2


@pytest.mark.parametrize("failure", ["import nothing", "import os; os._exit(1)"])
def test_failed_runs_do_not_take_the_place_of_one_that_succeeded(tmp_path, failure):
    command("run", "-q", "--subprocesses", "-o", "out", "-c", FORK, cwd=tmp_path)
    kept = {name.replace("out", "out~"): data for name, data in files(tmp_path).items()}
    command("run", "-q", "-o", "out", "-c", failure, cwd=tmp_path)
    for code in failure, "pass":
        failed = (tmp_path / "out").read_bytes()
        command("run", "-q", "-o", "out", "-c", code, cwd=tmp_path)
        assert files(tmp_path) == kept | files(tmp_path, "out") | {"out~~": failed}
    succeeded = (tmp_path / "out").read_bytes()
    record_from_python(tmp_path / "out")
    assert (tmp_path / "out~").read_bytes() == succeeded


def test_a_module_that_is_not_found_changes_no_file_and_one_that_is_leaves_no_more(tmp_path):
    for _ in range(2):
        command("run", "-q", "--subprocesses", "-o", "out", "-c", FORK, cwd=tmp_path)
    before = files(tmp_path)
    assert command("run", "-o", "out", "-m", "nothing", cwd=tmp_path).returncode == 1
    assert files(tmp_path) == before
    command("run", "-q", "-o", "out", "-m", "this", cwd=tmp_path)
    after = files(tmp_path)
    assert (len(after), after["out~"]) == (3, before["out"])


@pytest.mark.portable
@either_recorder
def test_each_recording_keeps_the_one_before(tmp_path, record):
    record(tmp_path / "out")
    for _ in range(2):
        earlier = (tmp_path / "out").read_bytes()
        record(tmp_path / "out")
        assert (tmp_path / "out~").read_bytes() == earlier != (tmp_path / "out").read_bytes()


@pytest.mark.portable
@either_recorder
def test_a_file_of_the_users_is_not_replaced_by_the_earlier_recording(tmp_path, record):
    record(tmp_path / "out")
    (tmp_path / "out~").write_text("mine")
    before = files(tmp_path)
    with pytest.raises(jitprof.JitprofError, match="earlier"):
        record(tmp_path / "out")
    assert files(tmp_path) == before


@either_recorder
def test_a_link_stays_and_the_earlier_recording_is_kept_where_it_was(tmp_path, record):
    (tmp_path / "link").symlink_to("out")
    record(tmp_path / "link")
    earlier = (tmp_path / "out").read_bytes()
    record(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "out~").read_bytes() == earlier != (tmp_path / "link").read_bytes()


def test_a_recording_that_is_being_written_stays_where_it_is(tmp_path):
    with running(tmp_path, "print('ready'); input()", run=[]):
        with pytest.raises(jitprof.JitprofError, match="another process is recording"):
            record_from_python(tmp_path / "out.jitprof")
        assert not (tmp_path / "out.jitprof~").exists()


def test_attach_keeps_the_earlier_recording(tmp_path):
    record_from_python(tmp_path / "out")
    earlier = (tmp_path / "out").read_bytes()
    with running(tmp_path, "print('ready'); input()", run=[]) as target:
        command("attach", target.pid, "-q", "-d", "0.05", "-o", "out", cwd=tmp_path)
    assert (tmp_path / "out~").read_bytes() == earlier
    assert jitprof.load(tmp_path / "out")._runs[0].pid == target.pid


def test_a_benchmarks_warm_up_does_not_take_the_place_of_the_earlier_recording(tmp_path):
    record_from_python(tmp_path / "out")
    earlier = (tmp_path / "out").read_bytes()
    jitprof.benchmark(sum, range(100), path=tmp_path / "out", seconds=0.01)
    assert (tmp_path / "out~").read_bytes() == earlier
