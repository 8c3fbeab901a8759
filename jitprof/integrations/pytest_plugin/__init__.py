"""What pytest loads in every run. While it is off, it imports nothing and hooks into no test."""

from collections.abc import Callable
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("jitprof").addoption
    add("--jitprof", action="store_true", help="record a profile of each test")
    add(
        "--jitprof-dir",
        metavar="FOLDER",
        default="jitprof-tests",
        help="where the recordings go (default: %(default)s)",
    )
    add(
        "--jitprof-rate",
        metavar="HZ",
        type=int,
        help="samples a second (default: that of the baseline, or 997, or 4999 for benchmarks)",
    )
    add("--jitprof-save", metavar="FOLDER", help="record, and keep passing tests as a baseline")
    add(
        "--jitprof-compare",
        metavar="FOLDER",
        help="record, and fail a test in which a function is slower than in this baseline",
    )
    add(
        "--jitprof-fail-over",
        metavar="PERCENT",
        type=float,
        default=25.0,
        help="how much slower it may be (default: %(default)g)",
    )
    add(
        "--jitprof-fail-undecided",
        action="store_true",
        help="also fail a test whose recordings cannot tell whether it is that much slower",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "jitprof(record=True, fail_over=PERCENT, rate=HZ, mode='cpu'): how to profile this test",
    )
    if config.option.jitprof or config.option.jitprof_save or config.option.jitprof_compare:
        from jitprof.integrations.pytest_plugin.hooks import ProfiledRun

        config.pluginmanager.register(ProfiledRun(config), "jitprof-recorder")


@pytest.fixture
def jitprof(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """Call it like `jitprof.benchmark`. With --jitprof, its steady state is what is recorded."""
    from jitprof.integrations.pytest_plugin.recording import recording_of

    return recording_of(request.node).benchmark
