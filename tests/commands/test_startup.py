"""What `jitprof run` loads before the program begins."""

import pytest

from jitprof.commands.launch.flags import parse_flags
from support.programs import command, python


def test_the_launcher_loads_no_slow_module_for_a_plain_call(tmp_path):
    call = ["-m", "jitprof", "run", "-q", "-o", "out", "-r", "99", "-c", "pass"]
    _, launcher, _ = python("-X", "importtime", *call, cwd=tmp_path).stderr.split("cumulative")
    ours = launcher[launcher.index("| jitprof\n") :]
    loaded = {line.rpartition("|")[2].strip() for line in ours.splitlines()}
    assert "jitprof.commands.launch.flags" in loaded
    assert not loaded & {"argparse", "re", "typing"}


@pytest.mark.parametrize("flags", ["", "--subprocesses", "--memory"])
def test_the_program_does_not_wait_for_the_modules_of_the_reports(tmp_path, flags):
    code = "import sys; print(*sys.modules)"
    plain = python("-c", code, cwd=tmp_path).stdout
    profiled = command("run", "-q", *flags.split(), "-c", code, cwd=tmp_path).stdout
    added = set(profiled.split()) - set(plain.split())
    assert "jitprof.profiling.session" in added
    assert not added & {"dataclasses", "inspect", "jitprof.model.profile"}


@pytest.mark.parametrize(
    ("plain", "rare"),
    [
        ("-r 997", "-r997"),
        ("-q -o a -d 1.5 --mode wall --subprocesses", "-q -oa -d1.5 --mode=wall --subprocesses"),
        ("--no-source --jitdump a --jitdump b", "--no-source --jitdump=a --jitdump=b"),
    ],
)
def test_a_plain_call_means_what_argparse_makes_of_it(plain, rare):
    assert parse_flags([*plain.split(), "x.py"]) == parse_flags([*rare.split(), "x.py"])
