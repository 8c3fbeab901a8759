"""What the default views make of adapters, and of a runtime's own frames."""

from jitprof.model.stacks import Frame
from support.stacks import user_frames

MAIN = Frame("main", "python", "/home/me/main.py")
BINDING = Frame("call", "python", "/env/site-packages/wasmtime/_bindings.py")
GUEST = Frame("heavy", "jit")


def adapter(name, file):
    return Frame(name, "python", f"/env/site-packages/jitprof/runtimes/{file}")


def native(name):
    return Frame(name, "native", library="/env/site-packages/wasmtime/_libwasmtime.so")


def names(*frames, state="native"):
    return [frame.name for frame in user_frames(frames, state)]


HOOK = adapter("surrounded.<locals>.method", "hooks.py")


def test_an_adapters_work_is_one_frame_even_if_it_runs_guest_code():
    probe = adapter("_misread_probe", "luajit.py"), Frame("outer", "virtual", "probe")
    assert names(MAIN, *probe) == ["main", "[jitprof]"]
    assert names(MAIN, *probe, state="compiler") == ["main", "[jitprof]"]
    assert names(MAIN, HOOK) == ["main", "[jitprof]"]


def test_what_a_hook_passes_on_stays_the_programs():
    assert names(MAIN, HOOK, BINDING) == ["main", "call"]
    assert names(MAIN, HOOK, BINDING, state="compiler") == ["main", "[compiling]"]


def test_a_finalizer_that_interrupts_an_adapter_stays_the_programs():
    finalizer = Frame("__del__", "python", MAIN.file)
    assert names(MAIN, adapter("meet", "luajit.py"), finalizer) == ["main", "__del__"]


def test_a_runtimes_frames_fold_above_generated_code_but_not_below():
    assert names(MAIN, native("enter"), GUEST, native("grow")) == ["main", "heavy", "grow"]


def test_a_runtimes_sleeping_worker_is_a_waiting_pool():
    frames = native("start"), native("<rayon_core::sleep::Sleep>::sleep::<T>")
    assert names(*frames, state="idle") == ["[thread pool waiting]"]
