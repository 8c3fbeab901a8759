"""When adapters are installed, and that imports go as ever meanwhile."""

import importlib
import sys
import traceback

import pytest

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
    arrived = []
    watcher = ImportWatcher(lambda key, module: arrived.append(module.__name__))
    watcher.await_modules({"key": [name]})
    watcher.start()
    return arrived


@pytest.mark.parametrize("source", ["", "import last_runtime"], ids=["plain", "circular"])
def test_a_runtime_is_reported_before_its_import_returns(write_module, source):
    write_module("last_runtime", source)
    arrived = watch("last_runtime")
    __import__("last_runtime")
    assert arrived == ["last_runtime"]


def test_a_lone_extension_module_is_reported_before_its_import_returns(write_module, monkeypatch):
    pytest.importorskip("_lsprof")
    monkeypatch.delitem(sys.modules, "_lsprof")
    arrived = watch("_lsprof")
    __import__("_lsprof")
    assert arrived == ["_lsprof"]


def test_a_failed_import_shows_the_same_traceback_and_a_later_one_is_reported(write_module):
    def failure():
        with pytest.raises(ZeroDivisionError) as caught:
            __import__("broken_runtime")
        return traceback.format_exception(caught.value)

    write_module("broken_runtime", "1 / 0")
    unwatched = failure()
    arrived = watch("broken_runtime")
    assert failure() == unwatched
    assert not arrived
    write_module("broken_runtime", "mended = True")
    __import__("broken_runtime")
    assert arrived


def test_each_module_of_a_runtime_arrives_once_and_not_while_the_watcher_is_stopped(write_module):
    arrivals = []
    watcher = ImportWatcher(lambda key, module: arrivals.append((key, module.__name__)))
    watcher.await_modules({"twins": ["first_twin", "second_twin"]})
    for name in ("first_twin", "second_twin", "bystander"):
        write_module(name)
    watcher.start()
    __import__("second_twin")
    __import__("bystander")
    watcher.stop()
    __import__("first_twin")
    assert arrivals == [("twins", "second_twin")]
    watcher.start()
    watcher.stop()
    assert arrivals == [("twins", "second_twin"), ("twins", "first_twin")]
