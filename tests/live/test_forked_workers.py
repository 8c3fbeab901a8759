"""Looking into a worker that was forked under `jitprof run`, as a preforking server's are."""

import json

import pytest

from support.live import running, wait_for
from support.programs import command

SERVER = """
    import os, numba, numpy

    @numba.njit
    def kernel(x):
        while x:
            x = 3.9 * x * (1.0 - x)  # hot

    print("ready")
    if os.fork() == 0:
        held = numpy.ones(5_000_000)  # holder
        kernel(0.0)
        print(os.getpid())
        kernel(0.3)
    os.wait()
"""


def line_of(mark):
    return next(at for at, line in enumerate(SERVER.splitlines()) if line.endswith(mark))


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with running(folder, SERVER, run=["--memory"]) as server:
        worker = server.read_line()

        def dump(*flags):
            result = command("dump", worker, "--json", *flags, cwd=folder)
            assert result.stderr == ""
            return json.loads(result.stdout)

        yield dump


def test_what_a_worker_compiles_has_lines(dump):
    frames = wait_for(lambda: [x for x in dump()["threads"][0]["frames"] if x["name"] == "kernel"])
    assert frames[0]["line"] in (line_of("# hot") - 1, line_of("# hot"))


def test_a_workers_memory_is_tracked(dump):
    largest = dump("--memory")["holders"][0]
    assert largest["line"] == line_of("# holder")
    assert largest["end_bytes"] == pytest.approx(40e6, rel=0.01)


def test_a_workers_main_thread_has_its_name(dump):
    assert dump()["threads"][0]["thread_name"] == "MainThread"
