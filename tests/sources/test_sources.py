"""The source text that a recording carries."""

import zipfile
import zlib

import pytest

import jitprof
from jitprof.recording.source import LARGEST_SOURCE, decompress
from support.programs import command, profile_program, python, run_program, write_program
from support.sources import texts as texts_in

SPIN = """\
def spin(seconds=0.08):
    import time
    end = time.process_time() + seconds
    while time.process_time() < end: sum(range(99))  # the secret
"""


def texts(profile):
    return texts_in(*profile._runs)


def profile_code(folder, code, *flags):
    result = command("run", "-q", "-o", "out.jitprof", *flags, "-c", code, cwd=folder)
    assert result.stderr == ""
    return jitprof.load(folder / "out.jitprof")


@pytest.mark.short
def test_own_files_and_busy_library_files_are_carried_but_not_those_only_imported(tmp_path):
    write_program(tmp_path, SPIN, "work.py")
    source = """
        import asyncio, fractions, work
        work.spin()
        sum(fractions.Fraction(1, n % 9 + 1) for n in range(40_000))
    """
    found = texts(profile_program(tmp_path, source))
    assert found.keys() == {"program.py", "work.py", "fractions.py"}
    assert found["work.py"] == SPIN


def test_remembering_a_file_writes_none_of_it_and_never_raises(tmp_path):
    write_program(tmp_path, SPIN, "work.py")
    source = """
        import os, work, jitprof.sources.capture
        for file in work.__file__, work.__file__, "/no/such/file", os.getcwd(), "a\\0", "", None:
            jitprof.sources.capture.remember(file)
    """
    assert "work.py" not in texts(profile_program(tmp_path, source))


@pytest.mark.short
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("work.spin(); edit()", None),
        ("edit(); remember(work.__file__); work.spin()", None),
        ("remember(work.__file__); edit(); remember(work.__file__); work.spin()", SPIN),
        ("remember(work.__file__); work.spin(); edit(); reload(work).spin()", None),
        ("edit(); reload(work).spin()", SPIN),
        ("os.utime(work.__file__); work.spin()", SPIN),
    ],
    ids=lambda value: value if value and ";" in value else "",
)
def test_an_edited_file_has_the_text_that_ran_or_none(tmp_path, steps, expected):
    write_program(tmp_path, SPIN, "work.py")
    source = f"""
        import os, pathlib, work
        from importlib import reload
        from jitprof.sources.capture import remember
        def edit():
            path = pathlib.Path(work.__file__)
            path.write_text("\\n" + path.read_text())
        {steps}
    """
    assert texts(profile_program(tmp_path, source)).get("work.py") == expected


def test_checking_a_new_file_repeats_none_of_its_warnings(tmp_path):
    source = f"""
        import pathlib, warnings
        pathlib.Path("work.py").write_text({SPIN + "odd = 1 is 1"!r})
        with warnings.catch_warnings(action="ignore"):
            import work
        work.spin()
    """
    assert texts(profile_program(tmp_path, source))["work.py"].startswith(SPIN)


def test_text_is_decoded_and_split_as_the_compiler_does(tmp_path):
    accented = SPIN.replace("secret", "é")
    files = {
        "latin": ("# coding: latin-1\r\n#\f\r\n" + accented.replace("\n", "\r\n")).encode(
            "latin-1"
        ),
        "marked": ("# \u2028\r" + accented).encode("utf-8-sig"),
        "huge": (SPIN + "#" * LARGEST_SOURCE).encode(),
    }
    for name, data in files.items():
        (tmp_path / f"{name}.py").write_bytes(data)
    source = "import latin, marked, huge; latin.spin(); marked.spin(); huge.spin()"
    found = texts(profile_program(tmp_path, source))
    assert found["latin.py"] == found["marked.py"] == SPIN.replace("secret", "é")
    assert "huge.py" not in found


@pytest.mark.short
def test_cells_zip_imports_and_command_code_are_carried_and_a_pipe_is_not_opened(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("zipped.py", SPIN)
    code = f"""if 1:
        import linecache, os, sys
        sys.path.append(os.path.abspath("all.zip"))
        import zipped
        zipped.spin()
        os.mkfifo("pipe.py")
        text = {SPIN!r}
        linecache.cache["<cell 1>"] = len(text), None, text.splitlines(True), "<cell 1>"
        for name in "<cell 1>", os.path.abspath("pipe.py"):
            exec(compile(text + "spin()", name, "exec"))
    """
    found = texts(profile_code(tmp_path, code))
    assert found.keys() == {"<string>", "zipped.py", "<cell 1>"}
    assert "zipped.spin()" in found["<string>"]
    assert found["zipped.py"] == SPIN
    assert found["<cell 1>"] == SPIN


def test_no_source_leaves_no_trace_of_the_text(tmp_path):
    write_program(tmp_path, SPIN, "work.py")
    code = "import work, jitprof.sources.capture as s; s.remember(work.__file__); "
    code += "work.spin() # the secret"
    own_profiler = f"import jitprof\nwith jitprof.Profiler('own.jitprof', source=False): {code}"
    profile_code(tmp_path, code, "--no-source")
    assert python("-Wdefault", f"-uc{own_profiler}", cwd=tmp_path).stderr == ""
    for name in "out.jitprof", "own.jitprof":
        assert b"secret" not in (tmp_path / name).read_bytes()
        assert texts(jitprof.load(tmp_path / name)) == {}


def test_a_file_remembered_before_the_profiler_started_outlives_its_deletion(tmp_path):
    write_program(tmp_path, SPIN, "work.py")
    source = """
        import os, work, jitprof, jitprof.sources.capture
        jitprof.sources.capture.remember(work.__file__)
        os.remove(work.__file__)
        with jitprof.Profiler("out.jitprof"):
            work.spin()
    """
    run_program(tmp_path, source)
    assert texts(jitprof.load(tmp_path / "out.jitprof"))["work.py"] == SPIN


def test_a_reader_inflates_no_more_than_the_limit_and_no_damaged_text():
    assert decompress(zlib.compress(b"x" * LARGEST_SOURCE)) == "x" * LARGEST_SOURCE
    assert decompress(zlib.compress(b"x" * (LARGEST_SOURCE + 1))) is None
    assert decompress(zlib.compress(b"text")[:-2]) is None
    assert decompress(zlib.compress(b"\xff")) is None
    assert decompress(b"text") is None
