"""The loader, the allocator, and libraries that go away."""

import shutil
import subprocess
from pathlib import Path

import pytest

import jitprof
from support.compilers import compile_c, shared_library
from support.stacks import assert_complete, names, samples, under

PLUGIN = """
#include <unistd.h>
__thread volatile int counts[1000];
__attribute__((noipa)) static void {name}(int count) {{
    for (counts[0] = 0; counts[0] < count; counts[0]++) {{}}
}}
void entry(int microseconds_asleep) {{
    {name}(100000);
    if (microseconds_asleep) usleep(microseconds_asleep);
    counts[1]++;
}}
"""

THROWER = """
#include <stdexcept>
__attribute__((noipa)) void fail() { throw std::runtime_error("on purpose"); }
extern "C" int throw_and_catch(int times) {
    int caught = 0;
    while (times--) try { fail(); } catch (const std::runtime_error &) { caught++; }
    return caught;
}
"""


def plugin(folder, file, name, *flags):
    return shared_library(folder, file, PLUGIN.format(name=name), *flags)


def test_threads_may_load_unload_trace_back_and_throw(record, tmp_path, mode):
    for name in "ab":
        plugin(tmp_path, name, f"only_{name}")
    build = ["c++", "-O2", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "libthrower.so"]
    subprocess.run(build, input=THROWER, text=True, check=True)
    results, profile = record("""
        from concurrent.futures import ThreadPoolExecutor
        def use_a(): return native.load_and_unload(b"./liba.so", ctypes.c_double(0.3))
        def use_b(): return native.load_and_unload(b"./libb.so", ctypes.c_double(0.3))
        def trace(): return native.trace_back(ctypes.c_double(0.2))
        def throw(): return ctypes.CDLL("./libthrower.so").throw_and_catch(100_000)
        with profiler(), ThreadPoolExecutor(4) as pool:
            tell(list(pool.map(lambda work: work(), [use_a, use_b, trace, throw])))
    """)
    assert all(results)
    assert results[-1] == 100_000
    for own, other in ("ab", "ba"):
        stacks = under(profile.stacks, f"use_{own}")
        assert_complete(under(stacks, f"only_{own}"))
        files = {Path(frame.library or "").name for stack in stacks for frame in stack.frames}
        assert f"lib{other}.so" not in files
    for name in ("trace_back", "throw_and_catch"):
        running = [stack for stack in under(profile.stacks, name) if stack.state == "native"]
        assert_complete(running, at_least=0.95)


@pytest.mark.short
def test_the_handler_never_allocates_while_libraries_with_thread_locals_load(record, tmp_path):
    original = plugin(tmp_path, "local", "count")
    for number in range(100):
        shutil.copy(original, tmp_path / f"lib{number}.so")
    watcher = tmp_path / "watcher.so"
    compile_c("-shared", "-fPIC", Path(__file__).parent / "native/watch_malloc.c", "-o", watcher)
    source = """
        watcher = ctypes.CDLL(None)
        calls = ctypes.c_int.in_dll(watcher, "calls_in_handlers")
        native.start_allocating()
        with profiler():
            thread = started(native.allocate, None)
            watcher.watch_this_thread(1)
            for number in range(100):
                ctypes.CDLL(f"./lib{number}.so").entry(2000)
                busy(0.002)
            native.stop_allocating()
            thread.join()
            by_jitprof = calls.value
            watcher.offend_once()
            watcher.watch_this_thread(0)
        tell([by_jitprof, calls.value])
    """
    calls, profile = record(source, env={"LD_PRELOAD": str(watcher)})
    assert calls == [0, 1]
    assert len({stack.thread_id for stack in under(profile.stacks, "allocate")}) == 2
    assert under(profile.stacks, "count")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("ending", ["stop", "death"])
def test_a_library_rebuilt_or_deleted_gives_right_names_or_none(record, tmp_path, build_id, ending):
    def names_in_library():
        stacks = jitprof.load(tmp_path / "out.jitprof").stacks
        frames = [frame for stack in stacks for frame in stack.frames]
        return {frame.name for frame in frames if "libwork" in (frame.library or "")}

    flag = f"-Wl,--build-id={build_id}"
    library = plugin(tmp_path, "work", "before", flag)
    _, profile = record(
        """
        with profiler():
            native.call_back(ctypes.CFUNCTYPE(None)(
                lambda entry=ctypes.CDLL("./libwork.so").entry: entry(0)), 1000)
            if sys.argv[1] == "death":
                time.sleep(0.6)
                ctypes.CDLL(None)._exit(0)
        """,
        ending,
    )
    assert samples(under(profile.stacks, "before")) > 5
    assert names(under(profile.stacks, "before")[0], "python")[0] == "<module>"
    right = names_in_library()
    for change in (lambda: plugin(tmp_path, "work", "after_", flag), library.unlink):
        change()
        found = names_in_library()
        assert found
        if ending == "stop":
            assert found == right
        else:
            assert all(name.startswith("libwork.so+0x") for name in found)
