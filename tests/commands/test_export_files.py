"""Where `jitprof export` writes, and who may read it."""

import gzip
import marshal
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from jitprof import JitprofError
from jitprof.commands import export
from jitprof.commands.saving import save
from support.programs import WATCHDOG_SECONDS, command

RECORDING = Path(__file__).parents[1] / "fixtures/version-2.jitprof"


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("name", ["firefox", "pprof", "pstats", "speedscope"])
def test_a_format_that_is_not_for_reading_is_refused_on_a_terminal(name):
    ours, theirs = os.openpty()
    with open(ours), open(theirs) as terminal:
        result = subprocess.run(
            [sys.executable, "-m", "jitprof", "export", "-f", name, RECORDING],
            stdout=terminal,
            stderr=subprocess.PIPE,
            text=True,
            timeout=WATCHDOG_SECONDS,
        )
    assert result.returncode == 2
    assert f"{name} is not for a terminal" in result.stderr


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    import resource  # which Windows lacks

    (tmp_path / "out").write_text("old")
    result = command(
        *("export", "-f", "speedscope", "-o", "out", "--force", RECORDING),
        cwd=tmp_path,
        env={"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert (result.returncode, result.stderr) == (2, "jitprof: cannot write out: File too large\n")
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"out": "old"}


@pytest.mark.usefixtures("usual_umask")
def test_the_export_of_a_private_recording_is_private(tmp_path):
    Path(shutil.copy(RECORDING, tmp_path / "in")).chmod(0o600)
    assert command("export", "-f", "pstats", "-o", "out", "in", cwd=tmp_path).returncode == 0
    assert mode_of(tmp_path / "out") == 0o600


@pytest.mark.usefixtures("usual_umask")
@pytest.mark.parametrize(
    ("sources", "old", "expected"),
    [
        ([0o777], None, 0o644),
        ([0o444], None, 0o644),
        ([0o644, 0o640], None, 0o640),
        ([0o600], 0o644, 0o600),
        ([0o644], 0o600, 0o600),
    ],
)
def test_a_saved_file_grants_no_more_than_its_sources_or_what_it_replaces(
    sources, old, expected, tmp_path
):
    paths, out = [tmp_path / str(mode) for mode in sources], tmp_path / "out"
    for path, mode in [*zip(paths, sources, strict=True), *([(out, old)] if old else [])]:
        path.touch()
        path.chmod(mode)
    save(str(out), b"new", made_from=map(str, paths))
    assert (mode_of(out), out.read_bytes()) == (expected, b"new")


@pytest.mark.portable
@pytest.mark.parametrize("name", ["firefox", "folded", "html", "pprof", "pstats", "speedscope"])
def test_an_earlier_export_is_replaced(tmp_path, name):
    out = tmp_path / "out"
    out.touch()
    export.main(["-f", name, "-o", str(out), str(RECORDING)])
    earlier = out.read_bytes()
    if name != "folded":  # the others' marks are in their bytes
        out.unlink()
        out.write_bytes(earlier)
    export.main(["-f", "folded", "--by-process", "-o", str(out), str(RECORDING)])
    assert out.read_bytes().startswith(b"process ")


@pytest.mark.portable
@pytest.mark.parametrize(
    "content",
    [
        b"notes on jitprof",
        b"apples 3\nmain;solve 4\n",
        b"<!doctype html><title>jitprof</title>",
        b'{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"py-spy"}',
        gzip.compress(b"jitprof"),
        marshal.dumps({}),
        RECORDING.read_bytes(),
    ],
    ids=["text", "folded", "html", "speedscope", "gzip", "pstats", "recording"],
)
def test_any_other_file_is_replaced_only_with_force(tmp_path, content):
    out = tmp_path / "out"
    out.write_bytes(content)
    arguments = ["-f", "folded", "-o", str(out), str(RECORDING)]
    with pytest.raises(JitprofError, match="or add --force"):
        export.main(arguments)
    assert out.read_bytes() == content
    export.main([*arguments, "--force"])
    assert out.read_bytes() != content


def test_folded_stacks_that_the_user_has_edited_are_the_users(tmp_path):
    arguments = ["-f", "folded", "-o", str(tmp_path / "out"), str(RECORDING)]
    export.main(arguments)
    with open(tmp_path / "out", "a") as file:
        file.write("mine 1\n")
    with pytest.raises(JitprofError, match="is not an export"):
        export.main(arguments)


def test_not_even_force_replaces_the_input(tmp_path):
    path = str(shutil.copy(RECORDING, tmp_path))
    with pytest.raises(JitprofError, match="is one of the files to read"):
        export.main(["-f", "folded", "--force", "-o", path, path])


def test_run_open_leaves_a_page_of_the_users_alone(tmp_path):
    (tmp_path / "out.html").write_text("mine")
    flags = ["-q", "--open", "-o", "out"]
    result = command("run", *flags, "-c", "pass", cwd=tmp_path, env={"BROWSER": "true"})
    assert (result.returncode, (tmp_path / "out.html").read_text()) == (0, "mine")
    assert "out.html is not an export" in result.stderr


def test_links_and_pipes_are_written_through(tmp_path):
    (tmp_path / "link").symlink_to("file")
    save(str(tmp_path / "link"), b"new", made_from=[])
    assert (tmp_path / "file").read_bytes() == b"new"
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        save(str(tmp_path / "pipe"), b"new", made_from=[])
        assert pipe.read() == b"new"
