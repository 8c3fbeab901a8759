"""Memory in pprof and Firefox files, as their real consumers read them."""

import re
from itertools import accumulate

import pytest

import jitprof
from jitprof.analysis.memory_sites import sites
from jitprof.commands import main
from support import consumers
from support.recordings import VERSION_2, Recording

MB = 10**6
PYTHON, NUMBA = 1, 3


def recording(pid=7, started=1000, is_busy=True):
    made = Recording(pid=pid, started=started)
    if is_busy:
        made.busy("ab", 0, 300)
    made.memory(100, ("ab", NUMBA, 200 * MB, 2, 200 * MB, 200 * MB), peak_at=90)
    made.progress(100, resident=250 * MB)
    rows = ("ab", NUMBA, 200 * MB, 2, 0, 200 * MB), ("ac", PYTHON, 900 * MB, 70, 20 * MB, 0)
    return made.memory(300, *rows, peak_at=90).progress(300, resident=60 * MB)


def export(name, folder, *recordings, flags=()):
    paths = [str(each.write(folder / f"{at}.jitprof")) for at, each in enumerate(recordings)]
    assert not main(["export", *paths, "-f", name, "-o", str(folder / name), *flags])
    return folder / name


def own_amounts(path, index, *flags):
    table = consumers.pprof(path, "-top", "-unit=B", f"-sample_index={index}", *flags)
    rows = re.findall(r"^ *([1-9]\d*)B? +\S+% +\S+% +\S+ +\S+% +(.*)$", table, re.MULTILINE)
    return {name: int(amount) for amount, name in rows}


@pytest.mark.parametrize("is_busy", [True, False])
def test_pprof_has_the_reports_bytes_and_blocks(is_busy, tmp_path):
    path = export("pprof", tmp_path, recording(is_busy=is_busy))
    reported = sites(jitprof.load(tmp_path / "0.jitprof"))
    for index, field, expected in [
        ("alloc_objects", "blocks", {"b": 2, "c": 70}),
        ("alloc_space", "bytes", {"b": 200 * MB, "c": 900 * MB}),
        ("inuse_space", "end_bytes", {"c": 20 * MB}),
        ("peak_space", "peak_bytes", {"b": 200 * MB}),
    ]:
        assert own_amounts(path, index) == expected
        assert sum(getattr(site, field) for site in reported) == sum(expected.values())


def test_pprof_still_shows_time_first_and_filters_by_heap_and_process(tmp_path):
    path = export("pprof", tmp_path, recording(), recording(pid=8))
    assert +consumers.read_pprof(path).own == {"b": pytest.approx(0.6)}
    assert own_amounts(path, "alloc_space", "-tagfocus=heap=numba") == {"b": 400 * MB}
    assert own_amounts(path, "inuse_space", "-tagfocus=pid=^8$") == {"c": 20 * MB}


def test_a_recording_without_memory_gains_nothing(tmp_path):
    for name in ("pprof", "firefox"):
        assert not main(["export", str(VERSION_2), "-f", name, "-o", str(tmp_path / name)])
    assert "_space" not in consumers.pprof(tmp_path / "pprof", "-raw")
    assert "counters" not in consumers.firefox_file(tmp_path / "firefox")


@pytest.mark.parametrize("is_busy", [True, False])
def test_firefox_has_each_processs_resident_size(is_busy, tmp_path):
    both = recording(is_busy=is_busy), recording(pid=8, is_busy=False)
    with consumers.firefox(export("firefox", tmp_path, *both)) as ask:
        counters = ask("counter", "list")["counters"]
    assert [(each["pid"], each["label"]) for each in counters] == [("7", "Memory"), ("8", "Memory")]
    for each in counters:
        assert 250 * MB in [stat["value"] for stat in each["stats"]]


@pytest.mark.parametrize("is_busy", [True, False])
def test_firefox_has_readings_at_their_time_in_a_range_of_a_later_recording(is_busy, tmp_path):
    both = recording(is_busy=is_busy), recording(pid=8, started=1500, is_busy=is_busy)
    path = export("firefox", tmp_path, *both, flags=["--pid", "8", "--from", "0.55"])
    file = consumers.firefox_file(path)
    (samples,) = (counter["samples"] for counter in file["counters"])
    assert file["meta"]["startTime"] == pytest.approx(1000)
    assert samples["time"][1:] == [600, 800]
    assert list(accumulate(samples["count"])) == [0, 250 * MB, 60 * MB]
