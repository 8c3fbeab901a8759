"""When adapters are installed, and that imports go as ever meanwhile."""

import importlib
import sys
import traceback
from types import ModuleType

import pytest

from jitprof import runtimes
from jitprof.core.hooks import ImportWatcher

pytestmark = pytest.mark.short


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))

    def write(name, source=""):
        (tmp_path / f"{name}.py").write_text(source)
        importlib.invalidate_caches()

    yield write
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


def watch(name):
    """Returns a list that is empty until the watcher has seen the module whole."""
    met = []
    ImportWatcher(lambda: runtimes.is_imported(name) and met.append(name), [name]).start()
    return met


@pytest.mark.parametrize("source", ["", "import last_runtime"], ids=["plain", "circular"])
def test_a_runtime_is_met_before_its_import_returns(write_module, source):
    write_module("last_runtime", source)
    met = watch("last_runtime")
    __import__("last_runtime")
    assert met == ["last_runtime"]


def test_a_lone_extension_module_is_met_before_its_import_returns(write_module, monkeypatch):
    pytest.importorskip("_lsprof")
    monkeypatch.delitem(sys.modules, "_lsprof")
    met = watch("_lsprof")
    __import__("_lsprof")
    assert met == ["_lsprof"]


def test_a_failed_import_shows_the_same_traceback_and_a_later_one_is_met(write_module):
    def failure():
        with pytest.raises(ZeroDivisionError) as caught:
            __import__("broken_runtime")
        return traceback.format_exception(caught.value)

    write_module("broken_runtime", "1 / 0")
    unwatched = failure()
    met = watch("broken_runtime")
    assert failure() == unwatched
    assert not met
    write_module("broken_runtime", "mended = True")
    __import__("broken_runtime")
    assert met


def test_an_adapter_of_several_modules_is_installed_once_and_meets_each(write_module, monkeypatch):
    calls = []
    adapter = ModuleType("jitprof.runtimes.twins")
    adapter.install = lambda: calls.append("install")
    adapter.meet = lambda module: calls.append(module.__name__)
    monkeypatch.setitem(sys.modules, adapter.__name__, adapter)
    monkeypatch.setattr(runtimes, "_installed", dict(runtimes._installed))
    monkeypatch.setattr(runtimes, "_imports", ImportWatcher(runtimes._on_import, runtimes._awaited))
    for name in ("first_twin", "second_twin"):
        write_module(name)
        monkeypatch.setitem(runtimes._awaited, name, "twins")
    runtimes.attach("test")
    try:
        __import__("second_twin")
        assert calls == ["install", "second_twin"]
        __import__("first_twin")
        assert calls == ["install", "second_twin", "first_twin"]
    finally:
        runtimes.detach("test")
