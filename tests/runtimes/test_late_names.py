"""Entries of a perf map or a jitdump that are read only after their code has been sampled."""

import os
import time
from pathlib import Path

import pytest

import jitprof
from jitprof.recording import contents
from jitprof.recording.constants import Gap, Tag
from jitprof.recording.format import GAP_CODE
from support.compilers import NATIVE, compile_c, link_to_core, run_executable
from support.executable import FRAME_OF_32, LEAF, keep_calling
from support.perf_files import Jitdump, append, jit_names, line, memory_with
from support.programs import profile_program, run_program
from support.stacks import names, samples, under

OTHER_LEAF = bytes.fromhex("83ef01 75fb c3")  # sub edi, 1; jnz; ret


def first(function, seconds=0.03):
    keep_calling(function, seconds)


def second(function, seconds=0.03):
    keep_calling(function, seconds)


def leaves_under(profiler, caller):
    """The names of the generated code that was sampled there, known or not."""
    stacks = under(profiler.profile.stacks, caller.__name__)
    return {stack.frames[-1].name for stack in stacks if stack.state in ("jit", "unknown")}


def test_code_that_is_announced_just_before_a_short_run_is_named(perf_map):
    memory = memory_with(LEAF * 40)
    with jitprof.Profiler(rate=4000) as profiler:
        for number, run in enumerate([first, second] * 20):
            append(perf_map, line(memory, LEAF, run.__name__, number * len(LEAF)))
            run(memory.function(number * len(LEAF)), 0.003)
    assert leaves_under(profiler, first) == {"first"}
    assert leaves_under(profiler, second) == {"second"}


@pytest.mark.parametrize("clear", [Path.unlink, lambda path: path.write_text("")])
def test_entries_count_where_an_earlier_map_had_jitprofs_own_export(perf_map, clear):
    memory = memory_with(LEAF)
    with jitprof.export_to_perf():
        jitprof.register_code(memory.address, len(LEAF), "exported").close()
    clear(perf_map)
    with jitprof.Profiler(rate=4000) as profiler:
        append(perf_map, line(memory, LEAF, "first"))
        first(memory.function())
    assert leaves_under(profiler, first) == {"first"}


@pytest.mark.parametrize("other", [LEAF, FRAME_OF_32], ids=["same code", "other code"])
@pytest.mark.parametrize("kind", ["perf map", "jitdump"])
def test_each_short_run_at_one_address_takes_its_own_name(perf_map, tmp_path, kind, other):
    memory = memory_with(LEAF)
    with Jitdump(tmp_path) as dump, jitprof.Profiler(rate=4000) as profiler:
        for run, code in [(first, LEAF), (second, other)] * 20:
            memory.write(code)
            if kind == "jitdump":
                dump.load(memory.address, code, run.__name__)
            else:
                append(perf_map, line(memory, code, run.__name__))
            run(memory.function(), 0.003)
    assert leaves_under(profiler, first) == {"first"}
    assert leaves_under(profiler, second) == {"second"}


def test_code_that_is_unmapped_before_its_entry_is_read_is_named(tmp_path):
    # In this process, a later test's equal code could get the freed address, and so the name.
    source = f"""
        import ctypes, mmap, os, time, jitprof
        def first(function):
            until = time.thread_time() + 0.003
            while time.thread_time() < until:
                function(1_000_000)
        with open(f"/tmp/perf-{{os.getpid()}}.map", "wb", 0) as names:
            with jitprof.Profiler("out.jitprof", rate=4000):
                for _ in range(20):
                    with mmap.mmap(-1, mmap.PAGESIZE, prot=7) as page:
                        page.write({LEAF!r})
                        address = ctypes.addressof(ctypes.c_char.from_buffer(page))
                        names.write(b"%x {len(LEAF):x} brief\\n" % address)
                        first(ctypes.CFUNCTYPE(None, ctypes.c_int)(address))
        os.unlink(names.name)
    """
    run_program(tmp_path, source)
    stacks = under(jitprof.load(tmp_path / "out.jitprof").stacks, "first")
    assert {each.frames[-1].name for each in stacks if each.state in ("jit", "unknown")} == {
        "brief"
    }


@pytest.mark.short
def test_a_late_name_keeps_its_lines_and_marks_the_missing_callers(tmp_path):
    memory, path = memory_with(FRAME_OF_32), tmp_path / "out.jitprof"
    profiler = jitprof.Profiler(path, rate=4000)
    profiler.start()
    first(memory.function())
    time.sleep(0.3)  # past a flush
    with Jitdump(tmp_path) as dump:
        dump.lines(memory.address, [(0, 7), (4, 8), (8, 9)])
        dump.load(memory.address, FRAME_OF_32, "late")
        profiler.stop()
    stack = max(under(profiler.profile.stacks, "first"), key=lambda stack: stack.samples)
    assert names(stack)[-3:] == ("keep_calling", "[native frames missing]", "late")
    assert (stack.frames[-1].line, stack.state, stack.complete) == (8, "jit", False)

    whole = contents.parse(path.read_bytes(), str(path))
    older = contents.parse(path.read_bytes(), str(path), skip=[Tag.LATE_NAME])
    addresses = map(older.nodes.address_at, whole.nodes.named_late)
    assert {each[:2] for each in addresses} == {(GAP_CODE, Gap.UNKNOWN_CODE)}


def test_a_late_name_is_not_given_to_other_code_that_had_its_address(perf_map):
    memory = memory_with(LEAF)
    with jitprof.Profiler(rate=4000) as profiler:
        first(memory.function())
        memory.write(OTHER_LEAF)
        second(memory.function())
        append(perf_map, line(memory, OTHER_LEAF, "second"))
    assert leaves_under(profiler, first) == {"[unknown code]"}
    assert leaves_under(profiler, second) == {"second"}


@pytest.mark.parametrize("pause", [0, 0.1])
def test_two_late_names_for_equal_code_at_one_address_name_neither(perf_map, pause):
    memory = memory_with(LEAF)
    with jitprof.Profiler(rate=4000) as profiler:
        first(memory.function())
        second(memory.function())
        append(perf_map, line(memory, LEAF, "first"))
        time.sleep(pause)
        append(perf_map, line(memory, LEAF, "second"))
    assert leaves_under(profiler, first) == leaves_under(profiler, second) == {"[unknown code]"}


@pytest.mark.parametrize("is_stamped_at_load", [True, False])
def test_a_late_jitdump_names_each_code_that_had_an_address(tmp_path, is_stamped_at_load):
    memory, loads = memory_with(LEAF), []
    with Jitdump(tmp_path) as dump, jitprof.Profiler(rate=4000) as profiler:
        for run, code in (first, LEAF), (second, OTHER_LEAF):
            memory.write(code)
            loads.append((code, run.__name__, is_stamped_at_load and time.monotonic_ns()))
            run(memory.function())
        for load in loads:
            dump.load(memory.address, *load)
    assert leaves_under(profiler, first) == {"first"}
    assert leaves_under(profiler, second) == {"second"}


def test_a_name_is_withdrawn_if_a_late_record_shows_that_equal_code_took_it(tmp_path):
    memory = memory_with(LEAF)
    with Jitdump(tmp_path) as dump:
        dump.load(memory.address, LEAF, "first")
        with jitprof.Profiler(rate=4000) as profiler:
            loaded = time.monotonic_ns()
            second(memory.function())
            time.sleep(0.1)
            dump.load(memory.address, LEAF, "second", loaded)
    assert leaves_under(profiler, second) <= {"second", "[unknown code]"}


def test_unannounced_code_does_not_take_the_old_name_but_patched_code_keeps_it(perf_map):
    code = LEAF + b"\x90" * 27
    memory = memory_with(code)
    append(perf_map, line(memory, code, "old"))
    with jitprof.Profiler(rate=4000) as profiler:
        memory.write(b"\xcc" * 5, offset=14)
        first(memory.function())
        memory.write(OTHER_LEAF + b"\xcc" * 26)
        second(memory.function())
    assert leaves_under(profiler, first) == {"old"}
    assert leaves_under(profiler, second) == {"[unknown code]"}


@pytest.mark.parametrize(
    "announce",
    [
        "atexit.register(lambda: Path(path).write_text(entry))",
        "file = open(path, 'w'); file.write(entry)",
    ],
    ids=["written at exit", "never flushed"],
)
def test_a_map_that_a_python_program_leaves_until_its_exit_names_its_code(tmp_path, announce):
    source = f"""
    import atexit, ctypes, mmap, os
    from pathlib import Path
    page = mmap.mmap(-1, 4096, prot=7)
    page.write({LEAF!r})
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    path, entry = f"/tmp/perf-{{os.getpid()}}.map", f"{{address:x}} {len(LEAF)} at_exit\\n"
    {announce}
    ctypes.CFUNCTYPE(None, ctypes.c_int)(address)(300_000_000)
    """
    stacks = profile_program(tmp_path, source).stacks
    os.unlink(f"/tmp/perf-{stacks[0].pid}.map")
    assert jit_names(stacks) == {"at_exit"}
    assert not under(stacks, "[unknown code]")


HOST = r"""
#include <jitprof.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void print_leaf(const jitprof_stack *stack, void *unused) {
    (void)unused;
    puts(stack->frames[stack->frame_count - 1].name);
}

int main(void) {
    char path[64], *code = mmap(NULL, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    jitprof_start(&(jitprof_options){.path = "out.jitprof", .rate = 4000, .polled = 1});
    for (int i = 0; i <= 20; i++, code += 8) {
        memcpy(code, "\xff\xcf\x75\xfc\xc3", 5);
        fprintf(map, "%p 5 %s\n", (void *)code, i < 20 ? "flushed" : "held_back");
        if (i < 20)
            fflush(map);
        else
            jitprof_poll(print_leaf, NULL);
        ((void (*)(int))code)(i < 20 ? 10000000 : 200000000);
    }
}
"""


def test_a_host_polls_fresh_names_and_records_those_that_stdio_holds_at_exit(tmp_path):
    (tmp_path / "host.c").write_text(HOST)
    compile_c("host.c", f"-I{NATIVE / 'include'}", *link_to_core(), "-o", "host", cwd=tmp_path)
    polled = run_executable(tmp_path / "host").stdout.splitlines()
    stacks = jitprof.load(tmp_path / "out.jitprof").stacks
    Path(f"/tmp/perf-{stacks[0].pid}.map").unlink()
    assert "flushed" in polled
    assert "[unknown code]" not in polled
    assert jit_names(stacks) == {"flushed", "held_back"}
    assert samples(under(stacks, "[unknown code]")) == 0
