"""The patcher, the warnings and the checked read, which all adapters share."""

import ctypes
import mmap
import threading
from types import SimpleNamespace

import pytest

import jitprof
from jitprof.core import own_memory
from jitprof.core.hooks import Patch
from jitprof.errors import warn_on_failure
from support.programs import python

pytestmark = pytest.mark.short


def tagged(tag):
    return lambda original: lambda *arguments: [tag, *original(*arguments)]


@pytest.mark.portable
def test_a_patch_wraps_once_and_puts_back_what_it_found():
    owner = SimpleNamespace(call=list)
    patch = Patch(owner, "call", tagged("ours")).apply().apply()
    assert owner.call() == ["ours"]
    patch.undo()
    assert owner.call is list


@pytest.mark.portable
def test_an_inherited_attribute_is_inherited_again_after_a_patch():
    owner = type("Child", (type("Parent", (), {"call": staticmethod(list)}),), {})()
    patch = Patch(owner, "call", tagged("ours")).apply()
    assert owner.call() == ["ours"]
    patch.undo()
    assert vars(owner) == {}


@pytest.mark.portable
def test_patches_that_overlap_spare_each_other_and_do_not_pile_up():
    owner = SimpleNamespace(call=list)
    ours, theirs = (Patch(owner, "call", tagged(tag)) for tag in ("ours", "theirs"))
    for _ in range(3):
        ours.apply()
        theirs.apply()
        ours.undo()
        assert owner.call() == ["theirs", "ours"]
        theirs.undo()
    ours.undo()
    assert owner.call is list


@pytest.mark.portable
@pytest.mark.parametrize("name", ["_set_native_id", "_delete", "name"])
def test_stopping_a_profiler_leaves_a_later_patch_of_threads_in_place(name, monkeypatch):
    original = vars(threading.Thread)[name]
    monkeypatch.setattr(threading.Thread, name, original)
    with jitprof.Profiler():
        ours = vars(threading.Thread)[name]
        assert ours is not original
        theirs = ours.getter(ours.fget) if name == "name" else lambda thread: ours(thread)
        setattr(threading.Thread, name, theirs)
    assert vars(threading.Thread)[name] is theirs


@pytest.mark.portable
def test_a_failure_is_told_once_whatever_its_cause(capfd, monkeypatch):
    monkeypatch.setattr("jitprof.errors._already_warned", set())
    for cause in ("first", "second"):
        with warn_on_failure("something is lost"):
            raise LookupError(cause)
    assert capfd.readouterr().err == "jitprof: something is lost (LookupError: first)\n"


@pytest.mark.portable
def test_a_read_gives_all_of_the_memory_or_nothing():
    size = 100 * mmap.PAGESIZE
    with mmap.mmap(-1, size) as memory:
        memory[-3:] = b"end"
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        assert own_memory.read(address, size) == memory[:]
        assert own_memory.read(address, 2**60) == b""
    assert own_memory.read(8, 8) == own_memory.read(-8, 8) == b""


def test_a_read_does_not_fault_while_another_thread_takes_the_memory_away(tmp_path):
    code = """if True:
        import ctypes, itertools, mmap, threading
        from jitprof.core import own_memory

        size = 16 * mmap.PAGESIZE
        memory = mmap.mmap(-1, size)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        protect = ctypes.CDLL(None).mprotect
        protect.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int

        def flicker():
            while True:
                protect(address, mmap.PAGESIZE, 0)
                protect(address, mmap.PAGESIZE, mmap.PROT_READ)

        threading.Thread(target=flicker, daemon=True).start()
        sizes = (len(own_memory.read(address, size)) for _ in itertools.count())
        changes = itertools.islice(itertools.groupby(sizes), 100)
        print({each for each, _ in changes} == {0, size})
    """
    assert python("-c", code, cwd=tmp_path).stdout == "True\n"
