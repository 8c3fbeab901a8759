"""Code that a runtime announces in a perf map or a jitdump, written by hand or by a real one."""

import contextlib
import ctypes
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import jitprof
from support.compilers import NATIVE, compile_c
from support.executable import (
    FRAME_OF_32,
    JUNK_IN_RBP,
    JUNK_IN_RBP_CFI,
    KEEPS_RBP,
    LEAF,
    SPIN,
    keep_calling,
    profile_of,
)
from support.live import running
from support.perf_files import Jitdump, append, jit_names, line, memory_with
from support.programs import command, run_program
from support.stacks import assert_complete, assert_share, samples, under

TESTS = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])}


def assert_named(memory, name):
    stacks = profile_of(memory.function())
    assert jit_names(stacks) == {name}
    assert_complete(stacks, 0.99)
    return under(stacks, name)


def assert_unknown(memory):
    stacks = profile_of(memory.function(), 0.05)
    assert not jit_names(stacks)
    assert samples(stack for stack in stacks if not stack.complete) > samples(stacks) / 2


@pytest.mark.short
def test_two_functions_in_a_perf_map_get_their_names_and_shares(perf_map):
    heavy, light = memory_with(JUNK_IN_RBP), memory_with(KEEPS_RBP)
    append(perf_map, line(heavy, JUNK_IN_RBP, "héavy one") + " broken\n")
    append(perf_map, f"{light.address:#x} {len(KEEPS_RBP):#x} light\r\n")
    spent = {heavy: 0.0, light: 0.0}
    with jitprof.Profiler(rate=4000) as profiler:
        for memory, seconds in [(heavy, 0.03), (light, 0.01)] * 8:
            before = time.thread_time()
            keep_calling(memory.function(), seconds)
            spent[memory] += time.thread_time() - before
    stacks = under(profiler.profile.stacks, "keep_calling")
    assert jit_names(stacks) == {"héavy one", "light"}
    assert_share(under(stacks, "héavy one"), stacks, spent[heavy] / sum(spent.values()))
    assert_complete(stacks, 0.99)


def test_a_half_written_line_waits_and_a_later_entry_replaces_those_it_overlaps(perf_map):
    memory = memory_with(FRAME_OF_32)
    append(perf_map, line(memory, b"12", "head") + line(memory, SPIN, "loop", 4))
    append(perf_map, line(memory, FRAME_OF_32, "whole")[:-3])
    assert jit_names(profile_of(memory.function(), 0.05)) <= {"head", "loop"}
    append(perf_map, "le\n")
    assert_named(memory, "whole")


def test_samples_of_new_code_at_an_old_address_never_take_the_old_name(perf_map):
    memory = memory_with(LEAF)

    def first():
        memory.write(LEAF)
        append(perf_map, line(memory, LEAF, "first code"))
        keep_calling(memory.function(), 0.04)

    def second():
        memory.write(LEAF + b"\x90")
        append(perf_map, line(memory, LEAF + b"\x90", "second code"))
        keep_calling(memory.function(), 0.04)

    with jitprof.Profiler(rate=4000) as profiler:
        for run in [first, second] * 5:
            run()
    for run in first, second:
        stacks = under(profiler.profile.stacks, run.__qualname__)
        assert jit_names(stacks) == {f"{run.__name__} code"}


def test_code_that_does_not_show_that_it_is_a_function_gets_a_name_but_no_rule(perf_map):
    memory = memory_with(LEAF)
    append(perf_map, line(memory, SPIN, "trace"))
    stacks = under(profile_of(memory.function(), 0.05), "trace")
    assert stacks
    assert not any(stack.complete for stack in stacks)


def test_rubbish_and_rewriting_harm_nothing(perf_map):
    memory = memory_with(LEAF)
    own_code = ctypes.cast(ctypes.pythonapi._PyEval_EvalFrameDefault, ctypes.c_void_p).value
    append(perf_map, b"\xff" * 200_000 + b"\n1000 1000 gone\n" + b"f" * 30 + b" 1 far\n0 0 none\n")
    append(perf_map, f"{own_code:x} 4000 a library's\n" + line(memory, LEAF, "before"))
    assert_named(memory, "before")
    perf_map.write_text(line(memory, LEAF, "shorter"))
    assert_named(memory, "shorter")
    perf_map.write_text(line(memory, LEAF, "longer than before") + "\n" * 50)
    assert_named(memory, "longer than before")


@pytest.mark.parametrize("flaw", ["symbolic link", "hard link", "pipe", "owner", "age", "stub"])
def test_a_map_that_may_not_be_this_processs_own_is_not_read(perf_map, flaw):
    memory = memory_with(LEAF)
    other = perf_map.with_suffix(".other")
    other.write_text(line(memory, LEAF, "py::f:file.py" if flaw == "stub" else "planted"))
    try:
        if flaw == "owner" and os.geteuid():
            pytest.skip("only root can give a file away")
        if flaw == "owner":
            os.chown(other, 12345, -1)
        if flaw == "age":
            os.utime(other, (1e9, 1e9))
        place = {"symbolic link": os.symlink, "hard link": os.link}.get(flaw, os.rename)
        os.mkfifo(perf_map) if flaw == "pipe" else place(other, perf_map)
        assert_unknown(memory)
    finally:
        other.unlink(missing_ok=True)


def test_registered_code_wins_and_what_jitprof_exports_is_not_read_back(perf_map, tmp_path):
    ours, theirs = memory_with(LEAF), memory_with(LEAF)
    library = ctypes.CDLL(jitprof.get_library())
    assert library.jitprof_start_perf_export(1, bytes(tmp_path)) == 0
    try:
        jitprof.register_code(ours.address, len(LEAF), "closed").close()
        append(perf_map, line(theirs, LEAF, "announced"))
        assert_named(theirs, "announced")
        with jitprof.register_code(theirs.address, len(LEAF), "registered"):
            assert_named(theirs, "registered")
    finally:
        assert library.jitprof_stop_perf_export() == 0
    assert "closed" in perf_map.read_text(errors="replace")
    assert_unknown(ours)
    assert_named(theirs, "announced")


@pytest.mark.short
@pytest.mark.parametrize("shift", [0, 0x40])
def test_a_jitdump_gives_lines_and_rules_that_move_with_their_code(tmp_path, shift):
    code = JUNK_IN_RBP[:-1] + bytes.fromhex("59 ffe1")  # pop rcx; jmp rcx: no analysis trusts that
    old, new = memory_with(code), memory_with(code)
    with Jitdump(tmp_path) as dump:
        dump.lines(old.address, [(shift, 7), (shift + 10, 8), (shift + 14, 9)])
        dump.unwinding(len(code) - 2, JUNK_IN_RBP_CFI)
        dump.load(old.address, code, "guest")
        before = assert_named(old, "guest")
        dump.move(old.address, new.address, len(code))
        after = assert_named(new, "guest")
        assert_unknown(old)
    for stacks in before, after:
        leaf = max(stacks, key=lambda stack: stack.samples).frames[-1]
        assert (leaf.file, leaf.first_line, leaf.line) == ("guest.src", 7, 8)


@pytest.mark.parametrize("options", [{"is_mapped": False}, {"pid": 1}])
def test_a_jitdump_is_read_only_if_it_is_mapped_as_code_and_names_this_process(tmp_path, options):
    memory = memory_with(LEAF)
    with Jitdump(tmp_path, **options) as dump:
        dump.load(memory.address, LEAF, "planted")
        assert_unknown(memory)


def test_a_jitdump_is_found_while_the_gil_is_held_even_if_it_has_been_deleted(tmp_path):
    memory = memory_with(LEAF)
    with jitprof.Profiler() as profiler, Jitdump(tmp_path) as dump:
        dump.path.unlink()
        dump.add(99, bytes(300_000))
        dump.load(memory.address, LEAF, "late")
        ctypes.PYFUNCTYPE(None, ctypes.c_int)(memory.address)(1_500_000_000)
    assert jit_names(profiler.profile.stacks) == {"late"}


def test_a_jitdump_is_read_however_many_others_there_are(tmp_path):
    memory, folders = memory_with(LEAF), [tmp_path / str(number) for number in range(40)]
    for folder in folders:
        folder.mkdir()
    with contextlib.ExitStack() as stack, jitprof.Profiler(rate=4000) as profiler:
        dumps = [stack.enter_context(Jitdump(folder)) for folder in folders]
        dumps[20].load(memory.address, LEAF, "one_of_many")
        keep_calling(memory.function(), 0.05)
    shutil.rmtree(tmp_path)
    assert jit_names(profiler.profile.stacks) == {"one_of_many"}


ANNOUNCING = """
import ctypes, mmap, os, sys

def make(name=None, address=None):
    code = bytes.fromhex("ffcf 75fc c3")
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    address = libc.mmap(ctypes.c_void_p(address), 4096, 7, 0x22, -1, ctypes.c_long(0))
    ctypes.memmove(address, code, len(code))
    if name:
        with open(f"/tmp/perf-{os.getpid()}.map", "a") as file:
            print(f"{address:x} {len(code):x} {name}", file=file)
    return ctypes.CFUNCTYPE(None, ctypes.c_int)(address)

def report(*functions):
    import jitprof
    with jitprof.Profiler(rate=4000) as profiler:
        for function in functions:
            function(200_000_000)
    os.unlink(f"/tmp/perf-{os.getpid()}.map")
    print(*sorted(f.name for f in profiler.profile.functions if f.kind == "jit"), flush=True)
"""


def test_a_forked_child_knows_what_its_parent_had_announced(tmp_path):
    source = """
import jitprof
jitprof.dump_stack()
inherited = make("inherited")
if os.fork() == 0:
    report(inherited, make("own"))
    os._exit(0)
os.wait()
report(inherited)
"""
    assert run_program(tmp_path, ANNOUNCING + source) == "inherited own\ninherited\n"


def test_entries_from_before_an_exec_are_not_believed(tmp_path):
    source = """
if len(sys.argv) == 1:
    make("stale", 0x123400000)
    os.execv(sys.executable, [sys.executable, __file__, "again"])
early = make("early")
import jitprof
jitprof.dump_stack()
report(early, make(None, 0x123400000), make("late"))
"""
    assert run_program(tmp_path, ANNOUNCING + source) == "early late\n"


def test_a_dump_names_the_announced_code_that_a_thread_sleeps_in(tmp_path):
    source = """
import ctypes, os, jitprof
from support.executable import Memory
jitprof.listen()
code = bytes.fromhex("50 ffd7 59 c3")  # push rax; call rdi; pop rcx; ret
memory = Memory(code)
with open(f"/tmp/perf-{os.getpid()}.map", "w") as file:
    print(f"{memory.address:x} {len(code):x} guest_sleeper", file=file)
@ctypes.CFUNCTYPE(None)
def wait():
    print("ready")
    input()
ctypes.CFUNCTYPE(None, ctypes.c_void_p)(memory.address)(wait)
"""
    with running(tmp_path, source, env=TESTS) as target:
        output = command("dump", target.pid, cwd=tmp_path).stdout
        os.unlink(f"/tmp/perf-{target.pid}.map")
    assert "guest_sleeper" in output


@pytest.mark.parametrize("kind", ["perfmap", "jitdump"])
def test_wasmtimes_files_are_followed_where_its_adapter_is_not_loaded(tmp_path, kind):
    pytest.importorskip("wasmtime")
    source = f"""
    import ctypes, os, time, jitprof, wasmtime
    config = wasmtime.Config()
    wasmtime._ffi.wasmtime_config_profiler_set(config.ptr(), {1 if kind == "jitdump" else 3})
    store = wasmtime.Store(wasmtime.Engine(config))
    module = wasmtime.Module(store.engine, '''(module
        (func $inner (param i32) (loop
            (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
        (func $outer (export "outer") (param i32) (call $inner (local.get 0))))''')
    outer = wasmtime.Instance(store, module, []).exports(store)["outer"]
    library = ctypes.CDLL(jitprof.get_library())
    library.jitprof_start(ctypes.byref((ctypes.c_char_p * 11)(b"out.jitprof")))
    until = time.thread_time() + 0.6
    while time.thread_time() < until:
        outer(store, 20_000_000)
    library.jitprof_stop()
    if {kind == "perfmap"}:
        os.unlink(f"/tmp/perf-{{os.getpid()}}.map")
    """
    run_program(tmp_path, source)
    stacks = jitprof.load(tmp_path / "out.jitprof").stacks
    guests = [stack for stack in stacks if stack.frames[-1].name.endswith("inner")]
    assert samples(guests) > 0.9 * samples(stacks)
    assert all(stack.frames[-2].name.endswith("outer") for stack in guests)
    assert_complete(guests, 0.99)


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_nodes_files_are_followed_in_a_host_without_python(tmp_path, flag):
    if not (node := shutil.which("node")):
        pytest.skip("node is not installed")
    (tmp_path / "host.c").write_text(
        '#include "jitprof.h"\n#include <stdlib.h>\n'
        "__attribute__((constructor)) static void start(void) {\n"
        '    unsetenv("LD_PRELOAD");\n'
        '    jitprof_start(&(jitprof_options){.path = "out.jitprof"});\n}\n'
    )
    library = jitprof.get_library()
    link = [library, f"-Wl,-rpath,{Path(library).parent}", f"-I{NATIVE / 'include'}"]
    compile_c("-shared", "-fPIC", "host.c", *link, "-o", "host.so", cwd=tmp_path)
    (tmp_path / "sum.js").write_text(
        "function sum(n) { let s = 0; for (let i = 0; i < n; i++) s += Math.sqrt(i); return s }\n"
        "function main() { while (process.cpuUsage().user < 8e5) sum(1e6) }\n"
        # Node holds its jitdump back until it has 2 MB.
        "for (let i = 0; i < 300; i++) sum(1e4);\n"
        "for (let i = 0; i < 4000; i++) eval(`(function f${i}() {})`)();\n"
        "main()\n"
    )
    flags = [flag, "--interpreted-frames-native-stack", "--no-turbo-inlining"]
    environment = {**os.environ, "LD_PRELOAD": str(tmp_path / "host.so")}
    with subprocess.Popen([node, *flags, "sum.js"], cwd=tmp_path, env=environment) as process:
        assert process.wait() == 0
    Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)
    stacks = under(jitprof.load(tmp_path / "out.jitprof").stacks, "sum")
    frames = {frame for stack in stacks for frame in stack.frames if frame.name == "sum"}
    assert {(Path(frame.file).name, frame.first_line) for frame in frames} == {("sum.js", 1)}
    assert samples(stacks) > 50
