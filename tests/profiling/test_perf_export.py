"""The perf map and the jitdump, as files and as perf reads them."""

import mmap
import os
import shutil
import stat
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import jitprof
from support.compilers import NATIVE_TESTS, compile_c, link_to_core
from support.executable import LEAF, Memory
from support.programs import WATCHDOG_SECONDS, command, python, run_program, write_program

PRELUDE = f"""
import os, sys
import jitprof
sys.path.insert(0, {str(NATIVE_TESTS.parent)!r})
from support.executable import FRAME_OF_32, LEAF, Memory, keep_calling

memory = Memory(LEAF)

def register(name):
    jitprof.register_code(memory.address, len(LEAF), name).close()
"""


def program(source):
    return PRELUDE + textwrap.dedent(source)


@pytest.fixture
def memory():
    return Memory(LEAF * 4)


def register(memory, name):
    jitprof.register_code(memory.address, len(LEAF), name).close()


def loads_in(path):
    """The name, address and code of each load record."""
    data = Path(path).read_bytes()
    magic, version, at = struct.unpack_from("<3I", data)
    assert (magic, version) == (0x4A695444, 1)
    loads = []
    while at < len(data):
        kind, size, address = struct.unpack_from("<II24xQ", data, at)
        if kind == 0:
            name, _, code = data[at + 56 : at + size].partition(b"\0")
            loads.append((name.decode(errors="replace"), address, code))
        at += size
    assert at == len(data)
    return loads


def names_in(path):
    return [name for name, _, _ in loads_in(path)]


@pytest.mark.short
def test_earlier_later_and_moved_code_is_in_both_files(perf_map, memory, tmp_path):
    start, size = memory.address, len(LEAF)
    with jitprof.register_code(start + size, size, "earlier") as region:
        with jitprof.export_to_perf(jitdump=tmp_path) as export:
            register(memory, "später")
            region.update(address=start + 2 * size)
        register(memory, "too late")
    expected = [("earlier", start + size), ("später", start), ("earlier", start + 2 * size)]
    assert export.map_path == str(perf_map)
    lines = [f"{address:x} {size:x} {name}" for name, address in expected]
    assert [
        line for line in perf_map.read_text(errors="replace").splitlines() if line in lines
    ] == lines
    ours = [load for load in loads_in(export.jitdump_path) if 0 <= load[1] - start < 4 * size]
    assert ours == [(name, address, LEAF) for name, address in expected]


def test_a_name_stays_on_one_line(perf_map, memory):
    with jitprof.export_to_perf():
        register(memory, "one\n1000 10 two\r")
    assert perf_map.read_text(errors="replace").endswith(f"{memory.address:x} 5 one 1000 10 two \n")


def test_the_map_is_appended_to_and_only_its_owner_can_read_it(perf_map, memory):
    perf_map.write_text("1000 10 py::before\n")
    with jitprof.export_to_perf():
        with perf_map.open("a") as file:
            file.write("2000 10 py::between\n")
        register(memory, "ours")
    lines = perf_map.read_text(errors="replace").splitlines()
    assert [line.split()[2] for line in (lines[0], *lines[-2:])] == [
        "py::before",
        "py::between",
        "ours",
    ]
    assert stat.S_IMODE(perf_map.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (Path.symlink_to, "symbolic link"),
        (Path.hardlink_to, "hard link"),
        (lambda path, _: os.mkfifo(path), "not a regular file"),
    ],
)
def test_anything_but_a_plain_file_is_refused(tmp_path, make, cause):
    precious = tmp_path / "precious"
    precious.write_text("kept")
    make(tmp_path / f"jit-{os.getpid()}.dump", precious)
    with pytest.raises(OSError, match=cause):
        jitprof.export_to_perf(map=False, jitdump=tmp_path)
    assert precious.read_text() == "kept"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_file_is_refused(tmp_path):
    theirs = tmp_path / f"jit-{os.getpid()}.dump"
    theirs.touch()
    os.chown(theirs, 12345, 12345)
    with pytest.raises(OSError, match="another user"):
        jitprof.export_to_perf(map=False, jitdump=tmp_path)


def test_a_stale_jitdump_is_replaced_and_our_own_is_continued(tmp_path, memory):
    (tmp_path / f"jit-{os.getpid()}.dump").write_text("of an earlier process")
    for name in ("first", "second"):
        with jitprof.export_to_perf(map=False, jitdump=tmp_path) as export:
            register(memory, name)
    assert {"first", "second"} <= set(names_in(export.jitdump_path))


def test_a_jitdump_that_another_runtime_is_writing_is_left_alone(tmp_path):
    theirs = tmp_path / f"jit-{os.getpid()}.dump"
    theirs.write_text("theirs")
    with theirs.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ):
        with pytest.raises(OSError, match="writes it already"):
            jitprof.export_to_perf(map=False, jitdump=tmp_path)
        assert theirs.read_text() == "theirs"


def test_bad_requests_are_refused_with_the_cause(tmp_path):
    with pytest.raises(ValueError, match="nothing to export to"):
        jitprof.export_to_perf(map=False)
    with pytest.raises(OSError, match="No such file"):
        jitprof.export_to_perf(map=False, jitdump=tmp_path / "missing")
    with (
        jitprof.export_to_perf(map=False, jitdump=tmp_path),
        pytest.raises(RuntimeError, match="already exporting"),
    ):
        jitprof.export_to_perf(map=False, jitdump=tmp_path)


def test_a_forked_child_writes_only_files_of_its_own(tmp_path):
    source = """
        export = jitprof.export_to_perf(map=False, jitdump=".")
        if os.fork() == 0:
            register("unasked")
            print(jitprof.export_to_perf(map=False, jitdump=".").jitdump_path)
            export.close()
            register("child")
            sys.exit()
        os.wait()
        register("parent")
        print(export.jitdump_path)
    """
    paths = run_program(tmp_path, program(source)).split()
    assert [names_in(tmp_path / path) for path in paths] == [["child"], ["parent"]]


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))", "File too large"),
        ("os.closerange(3, 100)", "Bad file descriptor"),
    ],
)
def test_a_failed_write_costs_one_warning_and_nothing_else(tmp_path, mishap, cause):
    source = f"""
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        jitprof.export_to_perf(map=False, jitdump=".")
        {mishap}
        own = open("own", "w")
        register("lost")
    """
    script = write_program(tmp_path, program(source))
    result = python(script, cwd=tmp_path)
    assert (result.returncode, (tmp_path / "own").read_text()) == (0, "")
    assert result.stderr.endswith(f"ends early: {cause}\n")


def test_numbas_code_is_exported_with_no_profiler_running(tmp_path):
    source = """
        export = jitprof.export_to_perf(map=False, jitdump=".")
        with jitprof.Profiler("out.jitprof"):
            pass
        import numba

        @numba.njit
        def kernel():
            return 1

        kernel()
        print(export.jitdump_path)
    """
    assert "kernel" in names_in(tmp_path / run_program(tmp_path, program(source)).strip())


def test_a_c_program_can_export(tmp_path):
    source = """
        #include "include/jitprof.h"

        int main(void) {
            jitprof_code code = {.address = "\\xc3", .size = 1, .name = "from C"};
            return !jitprof_register_code(&code) || jitprof_start_perf_export(0, 0) != -1 ||
                   jitprof_start_perf_export(0, ".") || jitprof_stop_perf_export();
        }
    """
    compile_c(write_program(tmp_path, source, "host.c"), "-o", tmp_path / "host", *link_to_core())
    subprocess.run([tmp_path / "host"], cwd=tmp_path, check=True, timeout=WATCHDOG_SECONDS)
    assert [names_in(path) for path in tmp_path.glob("jit-*.dump")] == [["from C"]]


def test_run_refuses_a_missing_folder_before_the_program_starts(tmp_path):
    result = command("run", "--jitdump", "missing", "-c", "print('ran')", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert "No such file" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def perf(tmp_path):
    def run(*arguments, check=True):
        result = subprocess.run(
            ["perf", "--buildid-dir", tmp_path / "cache", *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=WATCHDOG_SECONDS,
        )
        assert result.returncode == 0 or not check, result.stderr
        return result

    if not shutil.which("perf"):
        pytest.skip("perf is not installed")
    if (trial := run(*RECORD, "true", check=False)).returncode:
        pytest.skip(f"perf cannot record here: {trial.stderr.strip()}")
    return run


RECORD = ["record", "-qNB", "-o", "perf.data", "-k", "1", "-e", "cpu-clock:u", "-F", "500", "--"]
HOT_PROGRAM = """
    memory.write(FRAME_OF_32)
    lines = [(0, 10), (4, 20), (8, 30)]
    jitprof.register_code(memory.address, len(FRAME_OF_32), NAME, file="guest.toy", lines=lines)
    keep_calling(memory.function(), 0.5)
    print(os.getpid())
"""


def record(perf, folder, name, *flags):
    """Run the hot program under both profilers, and return its pid."""
    script = write_program(folder, program(HOT_PROGRAM.replace("NAME", repr(name))))
    return int(perf(*RECORD, sys.executable, "-m", "jitprof", "run", "-q", *flags, script).stdout)


def hottest(perf, key, *flags):
    report = perf("report", "--stdio", "-q", "-t", "|", "--sort", key, *flags).stdout
    return report.split("|")[1].splitlines()[0].removeprefix("[.]").strip()


@pytest.mark.parametrize("name", ["guest loop", "f"])
def test_perf_names_a_region_from_the_map(perf, tmp_path, name):
    pid = record(perf, tmp_path, name, "--perf-map")
    try:
        assert hottest(perf, "symbol", "-i", "perf.data") == name
    finally:
        os.remove(f"/tmp/perf-{pid}.map")


def test_perf_finds_names_and_lines_in_the_jitdump(perf, tmp_path):
    record(perf, tmp_path, "guest loop", "--jitdump", tmp_path)
    perf("inject", "-j", "-i", "perf.data", "-o", "jitted.data")
    assert hottest(perf, "symbol", "-i", "jitted.data") == "guest loop"
    assert hottest(perf, "srcline", "-i", "jitted.data", "-S", "guest loop") == "guest.toy:20"


@pytest.mark.short
def test_a_variants_tag_is_left_out_of_its_name(perf_map, memory):
    with jitprof.export_to_perf():
        register(memory, "step#1#0123abcd-89abcdef.<parallel loop>")
    assert " step#1.<parallel loop>\n" in perf_map.read_text(errors="replace")
