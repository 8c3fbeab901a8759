"""Adding a runtime takes one file and one line, and reading a table loads nothing else."""

import json
import shutil
from pathlib import Path

import pytest

import jitprof
from support.compilers import shared_library
from support.programs import python, write_program

NEW_LINE = '    "toy": ("toy_vm",),\n'
NEW_FILE = '''
    """A toy, whose code comes from `toy_vm.emit`."""

    from jitprof.core.hooks import observe
    from jitprof.runtimes.table import FrameRole, Frames, Runtime

    RUNTIME = Runtime(
        "Toy",
        {
            FrameRole.PLUMBING: [Frames(library=r"libtoyglue\\.")],
            FrameRole.COMPILER: [Frames("toy_compile$")],
            FrameRole.COLLECTOR: [Frames("toy_collect$")],
            FrameRole.POOL_SPIN: [Frames(library=r"libtoypool\\.")],
        },
    )
    regions = []


    def install(toy_vm):
        from jitprof import Rule, register_code

        def before(name, code):
            def after(address, error):
                regions.append(register_code(address, len(code), name, stack=[Rule(0, 8)]))

            return after

        observe(toy_vm, "emit", before, "the toy's code will show as unknown")
'''
BUSY = "void {}(int n) {{ for (volatile int i = 0; i < n; i++); }}\n"
TOY_VM = """
    import ctypes, mmap

    glue, vm, pool = (ctypes.CDLL(f"./libtoy{each}.so") for each in ("glue", "vm", "pool"))
    memory = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)

    def emit(name, code):
        memory.write(code)
        return ctypes.addressof(ctypes.c_char.from_buffer(memory))
"""
PROGRAM = """
    import ctypes, json, sys, time
    import jitprof

    def keep_calling(function, *arguments):
        until = time.thread_time() + 0.1
        while time.thread_time() < until:
            function(*arguments, 1_000_000)

    def run(): keep_calling(toy_vm.glue.toy_call, ctypes.c_void_p(address))
    def compile_(): keep_calling(toy_vm.vm.toy_compile)
    def collect(): keep_calling(toy_vm.vm.toy_collect)
    def wait(): keep_calling(toy_vm.pool.toy_wait)

    with jitprof.Profiler() as profiler:
        was_loaded_early = "jitprof.runtimes.toy" in sys.modules
        import toy_vm
        address = toy_vm.emit("count_down", bytes.fromhex("ffcf 75fc c3"))  # dec edi; jnz; ret
        run(), compile_(), collect(), wait()

    from jitprof.analysis.folding import fold

    hottest = {}
    for stack in sorted(fold(profiler.profile).stacks, key=lambda each: each.samples):
        names = [frame.name for frame in stack.frames]
        if "keep_calling" in names:
            at = names.index("keep_calling")
            hottest[names[at - 1]] = [stack.state, *names[at + 1 :]]
    print(json.dumps([jitprof.__file__, was_loaded_early, hottest]))
"""


def run_in_copy(folder):
    result = python("program.py", cwd=folder)
    assert (result.returncode, result.stderr) == (0, "")
    package, was_loaded_early, hottest = json.loads(result.stdout)
    assert Path(package).is_relative_to(folder)
    assert not was_loaded_early
    return hottest


def test_a_runtime_takes_one_new_file_and_one_line(tmp_path):
    runtimes = shutil.copytree(Path(jitprof.__file__).parent, tmp_path / "jitprof") / "runtimes"
    glue = "void toy_call(void (*code)(int), int n) { code(n); }"
    shared_library(tmp_path, "toyglue", glue, "-fno-optimize-sibling-calls")
    shared_library(tmp_path, "toyvm", BUSY.format("toy_compile") + BUSY.format("toy_collect"))
    shared_library(tmp_path, "toypool", BUSY.format("toy_wait"))
    write_program(tmp_path, TOY_VM, "toy_vm.py")
    write_program(tmp_path, PROGRAM)

    before = run_in_copy(tmp_path)
    assert before["run"][-1] == "[unknown code]"
    assert before["compile_"] == ["native", "toy_compile"]
    assert before["collect"] == ["native", "toy_collect"]
    assert before["wait"] == ["native", "toy_wait"]

    write_program(runtimes, NEW_FILE, "toy.py")
    listing, last_line = runtimes / "__init__.py", '    "tbb": (),\n'
    listing.write_text(listing.read_text().replace(last_line, last_line + NEW_LINE))
    assert run_in_copy(tmp_path) == {
        "run": ["jit", "count_down"],
        "compile_": ["compiler", "[compiling]"],
        "collect": ["gc", "toy_collect"],
        "wait": ["spin", "[thread pool spinning]"],
    }


@pytest.mark.short
@pytest.mark.portable
def test_reading_the_tables_loads_no_runtime_no_adapter_and_no_native_code(tmp_path):
    code = "import sys; from jitprof.runtimes import lookup; lookup.runtimes(); print(*sys.modules)"
    loaded = set(python("-c", code, cwd=tmp_path).stdout.split())
    assert {"jitprof.runtimes.numba", "jitprof.runtimes.v8"} <= loaded
    assert not loaded & {"numba", "llvmlite", "numpy", "jitprof._native"}
    assert not [name for name in loaded if name.endswith((".adapter", ".heap"))]


@pytest.mark.short
@pytest.mark.portable
def test_a_program_that_uses_no_runtime_starts_without_any_table(tmp_path):
    call = "-m", "jitprof", "run", "-q", "-c", "import sys; print(*sys.modules)"
    loaded = python(*call, cwd=tmp_path).stdout.split()
    assert [name for name in loaded if name.startswith("jitprof.runtimes")] == ["jitprof.runtimes"]
