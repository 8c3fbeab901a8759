"""`profile_cluster`, on real clusters that listen on loopback."""

import asyncio
import importlib
import json
import linecache
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import jitprof
from jitprof.integrations.dask.recordings import Recordings
from jitprof.integrations.dask.sources import ClientSources
from support.programs import WATCHDOG_SECONDS, command, python, write_program

distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")

LOCAL = {
    "protocol": "tcp://",
    "host": "127.0.0.1",
    "dashboard_address": None,
    # With no dashboard there is still an HTTP server, which would take a fixed port.
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    "threads_per_worker": 1,
}
KERNEL = """\
import time, numba

@numba.njit({options})
def {name}(n):
    total = 0.0
    for i in range(n):
        total += (total + i) % 7.0
    return total

def work():
    {name}(1)
    end = time.thread_time() + 0.15
    while time.thread_time() < end:
        {name}(100_000)
"""
HOT_LINE = 7


def cell(text, file):
    """Run `text` as a notebook would: its functions travel by value, and it is on no disk."""
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    names = {"__name__": "__main__"}
    exec(compile(text, file, "exec"), names)
    return names


TASKS = cell(
    """
import os, sys, time

def spin():
    end = time.thread_time() + 0.1
    while time.thread_time() < end:
        sum(range(1000))
    return os.getpid()

def hoard():
    return len(bytearray(50_000_000))

def on_worker(dask_worker):
    from jitprof.profiling import session
    scratch = os.listdir(os.path.dirname(dask_worker.local_directory))
    names = [*dask_worker.plugins, *scratch]
    return [name for name in names if name.startswith("jitprof")] + list(session._running)

def on_scheduler(dask_scheduler):
    names = [*dask_scheduler.plugins, *dask_scheduler.handlers, *dask_scheduler.worker_plugins]
    return [name for name in names if name.startswith("jitprof")]

def hide_jitprof():
    sys.hidden = {name: sys.modules[name] for name in sys.modules if name.startswith("jitprof")}
    sys.modules.update(dict.fromkeys([*sys.hidden, "jitprof"]))

def show_jitprof():
    del sys.modules["jitprof"]
    sys.modules.update(sys.hidden)
""",
    "<tasks>",
)
spin = TASKS["spin"]


def wait_until(condition):
    deadline = time.monotonic() + WATCHDOG_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def leftovers(client):
    on_workers = client.run(TASKS["on_worker"]).values()
    return client.run_on_scheduler(TASKS["on_scheduler"]) + [x for y in on_workers for x in y]


def on_each(client, function, names=(0, 1)):
    return client.gather([client.submit(function, workers=[x], pure=False) for x in names])


def pids_in(profile, function):
    return {each.pid for each in profile.stacks if any(x.name == function for x in each.frames)}


def said(capfd):
    return [line for line in capfd.readouterr().err.splitlines() if line.startswith("jitprof: ")]


@pytest.fixture(scope="module")
def shared_client(tmp_path_factory):
    scratch = str(tmp_path_factory.mktemp("scratch"))
    with (
        distributed.LocalCluster(n_workers=2, local_directory=scratch, **LOCAL) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(shared_client):
    yield shared_client
    wait_until(lambda: not leftovers(shared_client))


def test_a_notebooks_kernel_has_its_name_lines_and_source_from_every_worker(
    client, tmp_path, capfd
):
    work = cell(KERNEL.format(name="typed", options=""), "/nowhere/cell-1.py")["work"]
    cell("secret = 1\n", "/nowhere/cell-2.py")
    with jitprof.profile_cluster(client, tmp_path / "run") as profiler:
        on_each(client, work)
    assert not leftovers(client)
    assert not said(capfd)

    profile, pids = profiler.profile, set(client.run(os.getpid).values())
    frames = {
        (x.pid, y.kind, y.line) for x in profile.stacks for y in x.frames if y.name == "typed"
    }
    assert frames >= {(pid, "jit", HOT_LINE) for pid in pids}
    assert {x.file for x in profile.functions if x.name == "typed"} == {"/nowhere/cell-1.py"}
    assert all(run.finished and "/nowhere/cell-2.py" not in run.sources for run in profile._runs)

    files = sorted((tmp_path / "run").iterdir())
    assert len(files) == 2
    assert jitprof.load(*files).samples == profile.samples
    assert "(total + i) % 7.0" in command("annotate", files[0], "typed", cwd=tmp_path).stdout
    rows = json.loads(command("report", *files, "--view=processes", "--json", cwd=tmp_path).stdout)
    assert {row["worker"] for row in rows["processes"]} == {"0", "1"}
    tree = command("report", *files, "--view=tree", "--by-process", cwd=tmp_path).stdout
    assert "worker 0 (process" in tree
    assert "worker 1 (process" in tree


def test_a_modules_kernel_has_lines_though_numbas_cache_is_warm(client, tmp_path, monkeypatch):
    module = write_program(tmp_path, KERNEL.format(name="kept", options="cache=True"), "warm.py")
    assert python("-c", "import warm; warm.kept(1)", cwd=tmp_path).returncode == 0
    client.run(exec, f"import sys; sys.path.append({str(tmp_path)!r})")
    monkeypatch.syspath_prepend(tmp_path)
    with jitprof.profile_cluster(client) as profiler:
        on_each(client, importlib.import_module("warm").work, [0])
    frames = {(y.name, y.file, y.line) for x in profiler.profile.stacks for y in x.frames}
    assert ("kept", str(module), HOT_LINE) in frames
    assert any(str(module) in run.sources for run in profiler.profile._runs)


def test_a_script_that_is_edited_between_runs_shows_the_text_that_ran(client, tmp_path):
    main = """
import sys, distributed, jitprof
client = distributed.Client(sys.argv[1])
with jitprof.profile_cluster(client, "run"):
    client.submit(work, workers=[0]).result()
"""
    for name in ("before", "after"):
        script = write_program(tmp_path, KERNEL.format(name=name, options="") + main)
        assert python(script, client.scheduler.address, cwd=tmp_path).returncode == 0
    (file,) = tmp_path.glob("run/worker-0.*")
    assert "def after(n):" in command("annotate", file, "after", cwd=tmp_path).stdout


def test_a_scripts_task_has_its_own_line_for_its_memory_and_only_its_own_text(client, tmp_path):
    source = """
        import sys, distributed, jitprof
        KEY = "hunter2"
        def task():
            held = bytearray(50_000_000)
            return sum(range(20_000_000))
        client = distributed.Client(sys.argv[1])
        with jitprof.profile_cluster(client, "run", memory=True):
            client.submit(task, workers=[0]).result()
    """
    assert (
        python(write_program(tmp_path, source), client.scheduler.address, cwd=tmp_path).returncode
        == 0
    )
    (file,) = tmp_path.glob("run/worker-0.*")
    assert "program.py:4" in command("report", file, "--view=memory", "-n1", cwd=tmp_path).stdout
    assert "held = bytearray(" in command("annotate", file, "task", cwd=tmp_path).stdout
    assert b"hunter2" not in file.read_bytes()


def test_each_workers_allocations_come_back(client):
    with jitprof.profile_cluster(client, memory=True) as profiler:
        on_each(client, TASKS["hoard"])
    large = [each for each in profiler.profile.allocations if each.bytes > 45e6]
    hoarders = {each.pid for each in large if any(x.name == "hoard" for x in each.frames)}
    assert len(hoarders) == 2


def test_an_exception_passes_through_and_a_second_run_keeps_the_first(client, tmp_path):
    (tmp_path / "worker-notes.jitprof").write_text("mine")
    profiler = jitprof.profile_cluster(client, tmp_path, mode="wall", source=False)
    with pytest.raises(ZeroDivisionError), profiler:
        on_each(client, spin, [0])[0] / 0
    assert len(pids_in(profiler.profile, "spin")) == 1
    assert all(run.mode == "wall" and not run.sources for run in profiler.profile._runs)
    with profiler, pytest.raises(jitprof.JitprofError, match="until the with block has ended"):
        _ = profiler.profile
    assert not pids_in(profiler.profile, "spin")
    assert [len(list(tmp_path.glob(each))) for each in ("worker-*", ".earlier/*")] == [3, 2]
    assert (tmp_path / "worker-notes.jitprof").read_text() == "mine"


def test_a_second_client_is_told_once_and_harms_neither_work_nor_profile(client, capfd):
    with (
        distributed.Client(client.cluster, set_as_default=False) as other,
        jitprof.profile_cluster(client) as first,
    ):
        with jitprof.profile_cluster(other) as second:
            on_each(other, os.getpid)
        pids = on_each(client, spin)
    (line,) = said(capfd)
    assert line.startswith("jitprof: workers 0, 1: not profiled: ")
    assert "already" in line
    assert pids_in(first.profile, "spin") == set(pids)
    with pytest.raises(jitprof.JitprofError, match="there is no profile: workers 0, 1"):
        _ = second.profile


def test_a_worker_without_jitprof_is_named_and_works_on(client, capfd):
    address = client.cluster.workers[0].worker_address
    client.run(TASKS["hide_jitprof"], workers=[address])
    try:
        with jitprof.profile_cluster(client) as profiler:
            pids = on_each(client, spin, [0, 1])
    finally:
        client.run(TASKS["show_jitprof"], workers=[address])
    (line,) = said(capfd)
    assert "worker 0: not profiled: jitprof is not installed there" in line
    assert pids_in(profiler.profile, "spin") == {pids[1]}


def test_a_hung_worker_delays_the_exit_only_by_the_timeout(client, capfd):
    hung, well = on_each(client, os.getpid)
    with ExitStack() as afterwards, jitprof.profile_cluster(client) as profiler:
        afterwards.callback(os.kill, hung, signal.SIGCONT)
        profiler._timeout = 2  # a short one at the start would fail on a loaded machine
        os.kill(hung, signal.SIGSTOP)
    (line,) = said(capfd)
    assert f"(pid {hung})" in line
    assert "no answer in 2 s" in line
    assert well in {run.pid for run in profiler.profile._runs}


def test_a_killed_client_leaves_nothing_behind(client):
    program = """if True:
        import sys, distributed, jitprof
        with jitprof.profile_cluster(distributed.Client(sys.argv[1])):
            print(flush=True)
            sys.stdin.read()
    """
    arguments = [sys.executable, "-c", program, client.scheduler.address]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        assert leftovers(client).count("session") == 2
        child.kill()
    wait_until(lambda: not leftovers(client))


def test_workers_may_join_die_restart_and_retire(client, tmp_path, capfd):
    cluster = client.cluster

    def has_sent_its_work(pid):
        files = list(tmp_path.glob(f"*.{pid}.jitprof"))
        return files and pids_in(jitprof.load(*files), "spin")

    with jitprof.profile_cluster(client, tmp_path) as profiler:
        (killed,) = on_each(client, spin, [0])
        wait_until(lambda: has_sent_its_work(killed))
        os.kill(killed, signal.SIGKILL)
        cluster.scale(3)
        wait_until(lambda: cluster.workers[0].pid not in (killed, None))
        client.wait_for_workers(3)
        restarted, steady, late = on_each(client, spin, [0, 1, 2])
        client.retire_workers([cluster.workers[2].worker_address], close_workers=True)
    (line,) = said(capfd)
    assert f"worker 0 (pid {killed}): died" in line
    assert pids_in(profiler.profile, "spin") == {killed, restarted, steady, late}
    assert [run.pid for run in profiler.profile._runs if not run.finished] == [killed]


def test_workers_in_one_process_share_a_recording_under_an_asynchronous_client(capfd, monkeypatch):
    monkeypatch.setattr("jitprof.integrations.dask.worker._CHUNK_BYTES", 1000)

    async def main():
        options = {**LOCAL, "n_workers": 2, "processes": False, "asynchronous": True}
        async with (
            distributed.LocalCluster(**options) as cluster,
            distributed.Client(cluster, asynchronous=True) as client,
        ):
            with pytest.raises(jitprof.JitprofError, match="needs `async with"):
                jitprof.profile_cluster(client).__enter__()
            async with jitprof.profile_cluster(client) as profiler:
                await cluster.workers[0].close()
                await client.submit(spin)
            return profiler.profile

    profile = asyncio.run(main())
    assert not said(capfd)
    (run,) = profile._runs
    assert (run.info["worker"], run.finished, run.damaged_parts) == ("0, 1", True, 0)
    assert pids_in(profile, "spin") == {os.getpid()}


def test_workers_with_one_host_name_and_pid_stay_apart_though_their_tails_are_torn(tmp_path):
    with jitprof.Profiler(tmp_path / "one"):
        spin()
    recordings = Recordings(str(tmp_path / "both"), ClientSources((), are_wanted=False))
    for name in ("../a", "b"):
        recordings.begin(name, name, os.getpid())
        recordings.add(name, (tmp_path / "one").read_bytes()[:-3])
    paths = [path for path, _ in recordings.finish()]
    assert {Path(path).parent for path in paths} == {tmp_path / "both"}
    profile = jitprof.load(*paths)
    assert len({stack._process for stack in profile.stacks}) == 2
    assert [(run.info["worker"], run.warnings) for run in profile._runs] == [
        ("../a", ()),
        ("b", ()),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"client": "tcp://127.0.0.1:1"}, "needs a distributed.Client, not str"),
        ({"rate": 0}, "the rate must be"),
        ({"mode": "fast"}, "the mode must be"),
        ({"timeout": None}, "the timeout must be"),
        ({"path": __file__}, "it is not a folder"),
    ],
)
def test_a_bad_argument_is_refused_in_one_line(client, arguments, message):
    with pytest.raises(jitprof.JitprofError, match=message):
        jitprof.profile_cluster(**{"client": client, **arguments}).__enter__()


def test_the_name_alone_does_not_import_dask(tmp_path):
    code = "import sys, jitprof; jitprof.profile_cluster; print('distributed' in sys.modules)"
    assert python("-c", code, cwd=tmp_path).stdout == "False\n"
