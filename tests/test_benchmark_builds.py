"""The programs in benchmarks/ still build and run against the package that they measure."""

import importlib
import subprocess

import pytest

from support.compilers import ROOT


@pytest.fixture(autouse=True)
def benchmarks_on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")


def build(source, folder, *flags):
    return importlib.import_module("common").build(source, folder / "built", "-Werror", *flags)


@pytest.mark.parametrize("source", ["calls.c", "regions.c"])
def test_a_program_links_with_the_shared_library(tmp_path, source):
    assert build(source, tmp_path).stat().st_size


def test_the_replay_links_with_the_cores_own_sources(tmp_path):
    sources = importlib.import_module("reading").core_sources()
    assert build("reading.c", tmp_path, "-O0", *sources).stat().st_size


@pytest.mark.parametrize("source", ["unwind.c", "handler.c"])
def test_the_walk_links_with_libunwind(tmp_path, source):
    probe = ["cc", "-E", "-include", "libunwind.h", "-"]
    if subprocess.run(probe, input=b"", capture_output=True, check=False).returncode:
        pytest.skip("needs libunwind's headers")
    kind = ("-shared", "-fPIC", "-Wl,--no-undefined") if source == "handler.c" else ()
    assert build(source, tmp_path, *kind, "-lunwind").stat().st_size


BRIEF = {
    "startup": ({"SECONDS": 0.1, "PROGRAM": ("-c", "pass")}, "jitprof run -q"),
    "regions": ({"ROUNDS": 1, "COUNTS": (10, 100)}, "regions from Python"),
}


@pytest.mark.parametrize("name", BRIEF)
def test_a_benchmark_ignores_the_unbuilt_package_of_a_clone(tmp_path, monkeypatch, capsys, name):
    (tmp_path / "jitprof").mkdir()
    (tmp_path / "jitprof" / "__init__.py").write_text("raise ImportError('not built')")
    monkeypatch.chdir(tmp_path)
    benchmark = importlib.import_module(name)
    settings, expected = BRIEF[name]
    for setting, value in settings.items():
        monkeypatch.setattr(benchmark, setting, value)
    benchmark.main()
    assert expected in capsys.readouterr().out
