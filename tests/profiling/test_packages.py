"""Which installed packages a recording names as being profiled."""

import json
import subprocess
import sys
import zipfile

import pytest

import jitprof
from jitprof.recording.info import PACKAGES_KEY
from support.programs import WATCHDOG_SECONDS, command, python, write_program

WORK = "sum(range(10**7))"
ENTRY = "import sys\nfrom {} import main\nif __name__ == '__main__':\n    sys.exit(main())\n"
BACKEND = """
import zipfile

def build_wheel(folder, *ignored, **also_ignored):
    name, info = "a_solver-1-py3-none-any.whl", "a_solver-1.dist-info"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("solver/__init__.py", "")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: a-solver\\nVersion: 1")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "solver/__init__.py,,")
    return name
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of installed packages, which has `app` and is on the path."""
    site = tmp_path / "lib/site-packages"
    (site / "app").mkdir(parents=True)
    write_program(site / "app", "", "__init__.py")
    write_program(site / "app", "def main(): pass", "cli.py")
    monkeypatch.setenv("PYTHONPATH", str(site))
    return site


def note_install(site, name, origin, files=None):
    (folder := site / f"{name}-1.dist-info").mkdir()
    (folder / "direct_url.json").write_text(json.dumps(origin))
    (folder / "RECORD").write_text("".join(f"{x},,\n" for x in files or [f"{name}/__init__.py"]))


def from_folder(folder, **details):
    return {"dir_info": details, "url": folder.as_uri()}


def names_in(recording):
    """For each process, the earliest first."""
    runs = sorted(jitprof.load(recording)._runs, key=lambda run: run.started)
    return [run.info.get(PACKAGES_KEY) for run in runs]


def recorded(folder, *words):
    result = command("run", "-q", "-o", "out", *words, cwd=folder)
    assert (result.returncode, result.stderr) == (0, "")
    return names_in(folder / "out")


@pytest.mark.also_on("windows", "macos")
@pytest.mark.short
def test_a_module_or_a_script_inside_a_package_names_that_package(tmp_path, site):
    assert recorded(tmp_path, "-m", "app.cli") == ["app"]
    assert recorded(tmp_path, site / "app/cli.py") == ["app"]
    assert recorded(tmp_path, write_program(site, "", "single.py")) == ["single"]


def test_the_users_own_script_names_none_of_its_imports(tmp_path, site):
    assert recorded(tmp_path, write_program(tmp_path, ENTRY.format("app.cli"))) == [None]


def test_a_console_script_names_the_package_of_its_entry_point(tmp_path, site, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    text = f"#!{sys.executable}\nfrom os import path\n{ENTRY.format('app.cli')}"
    write_program(folder, text, "tool").chmod(0o700)
    with zipfile.ZipFile(folder / "tool.exe", "w") as launcher:
        launcher.writestr("__main__.py", text)
    monkeypatch.setenv("PATH", str(folder))
    for word in ("tool", "bin/tool", "bin/tool.exe"):
        assert recorded(tmp_path, word) == ["app"]


@pytest.mark.also_on("windows", "macos")
def test_what_was_installed_from_here_or_above_counts_unless_it_is_editable(tmp_path, site):
    project = tmp_path / "my pröject"
    (here := project / "tests").mkdir(parents=True)
    files = ["above/a/b.py", "one.py", "_fast.abi3.so", "../../bin/x.py", "data/x.txt", "x.pth"]
    note_install(site, "above", from_folder(project), [*files, "__pycache__/one.cpython-311.pyc"])
    note_install(site, "here", from_folder(here, editable=False))
    note_install(site, "editable", from_folder(project, editable=True))
    note_install(site, "below", from_folder(here / "more"))
    note_install(site, "prefix", from_folder(tmp_path / "my pr"))
    note_install(site, "cloned", {"url": project.as_uri(), "vcs_info": {}})
    note_install(site, "damaged", {"dir_info": {}, "url": "file:///%zz"})
    note_install(site, "unlisted", from_folder(project))
    (site / "unlisted-1.dist-info/RECORD").unlink()
    assert recorded(here, "-c", "pass") == ["_fast above here one"]


def test_pip_install_and_then_pytest_names_the_project_and_the_runner(tmp_path, site):
    (project := tmp_path / "project").mkdir()
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    write_program(project, system, "pyproject.toml")
    write_program(project, BACKEND, "backend.py")
    flags = "--no-index", "--disable-pip-version-check", "--no-build-isolation", "--target", site
    python("-m", "pip", "install", *flags, ".", cwd=project).check_returncode()
    (names,) = recorded(project, "-m", "pytest", "--version")
    assert names == "pytest solver"


def test_a_profiler_names_them_too_and_sees_a_later_install(tmp_path, site):
    note_install(tmp_path, "late", from_folder(tmp_path))
    source = """
        import os, sys, jitprof
        os.chdir("lib")
        with jitprof.Profiler("first"): pass
        os.rename("../late-1.dist-info", "site-packages/late-1.dist-info")
        os.utime("site-packages", (1, 1))
        with jitprof.Profiler("second"): pass
        """
    script = write_program(site / "app", source).relative_to(tmp_path)
    python(script, cwd=tmp_path).check_returncode()
    assert [names_in(tmp_path / "lib" / x) for x in ("first", "second")] == [["app"], ["app late"]]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_child_gets_its_parents_names_wherever_it_works(tmp_path, site, method):
    (project := tmp_path / "project").mkdir()
    note_install(site, "solver", from_folder(project))
    source = f"""
        import multiprocessing, os
        def work(): {WORK}
        if __name__ == "__main__":
            os.chdir("..")
            child = multiprocessing.get_context("{method}").Process(target=work)
            child.start()
            child.join()
        """
    write_program(site / "app", source, "pool.py")
    names = recorded(project, "--subprocesses", "-m", "app.pool")
    assert len(names) > 1
    assert set(names) == {"app solver"}


def test_a_child_adds_its_own_name_for_its_descendants(tmp_path, site):
    start = f"import subprocess, sys; {WORK}; subprocess.run([sys.executable, *{{}}])"
    write_program(site, start.format(["-m", "inner"]), "outer.py")
    write_program(site, start.format(["-c", WORK]), "inner.py")
    names = recorded(tmp_path, "--subprocesses", "-m", "outer")
    assert names == ["outer", "inner outer", "inner outer"]


def test_attach_gets_them_from_the_process(tmp_path, site):
    write_program(site / "app", "import jitprof; jitprof.listen(); print(); input()", "wait.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-um", "app.wait"], cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        command("attach", process.pid, "-d", "0.1", "-o", "out", cwd=tmp_path).check_returncode()
        process.communicate(b"\n", timeout=WATCHDOG_SECONDS)
    assert names_in(tmp_path / "out") == ["app"]


def test_finding_them_imports_nothing_slow(tmp_path, site):
    note_install(site, "solver", from_folder(tmp_path))
    code = "import sys; print(*sys.modules)"
    plain = python("-c", code, cwd=tmp_path).stdout
    profiled = command("run", "-q", "-o", "out", "-c", code, cwd=tmp_path).stdout
    added = set(profiled.split()) - set(plain.split())
    assert names_in(tmp_path / "out") == ["solver"]
    assert not added & {"csv", "importlib.metadata", "json", "pathlib", "urllib.parse"}
