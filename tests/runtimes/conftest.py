import os
from pathlib import Path

import pytest


@pytest.fixture
def perf_map():
    path = Path(f"/tmp/perf-{os.getpid()}.map")
    path.unlink(missing_ok=True)
    yield path
    path.unlink(missing_ok=True)
