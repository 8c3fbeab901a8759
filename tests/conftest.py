import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support import platforms
from support.packages import IS_FREE_THREADED, KeepTheGilOff

if IS_FREE_THREADED:
    sys.meta_path.insert(0, KeepTheGilOff)

os.environ["JITPROF_NO_NOTICE"] = "1"  # on macOS, programs would not leave stderr empty

# A shell starts a background job with Ctrl-C ignored, and the tests' children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_ignore_collect(collection_path):
    if collection_path.match("test_*.py") and not platforms.may_hold_tests_for_here(
        collection_path
    ):
        return True
    return None


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[each for each in items if not platforms.is_for_here(each)])
    items[:] = filter(platforms.is_for_here, items)


@pytest.fixture
def short_folder():
    """For Unix sockets, whose paths may have 107 bytes. Those of `tmp_path` can be longer."""
    with tempfile.TemporaryDirectory(dir=None if os.name == "nt" else "/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def perf_map():
    path = Path(f"/tmp/perf-{os.getpid()}.map")
    path.unlink(missing_ok=True)
    yield path
    path.unlink(missing_ok=True)
