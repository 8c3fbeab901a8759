"""A recording opens on every platform, whichever one made it."""

import base64
import gzip
import json
import pstats
import re
import struct
import zlib
from pathlib import Path

import pytest

import jitprof
from jitprof.analysis.notes import notes_on
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.analysis.process_names import program_name
from jitprof.base import host, paths
from jitprof.commands import main
from jitprof.loading import local_symbols
from jitprof.recording import constants
from jitprof.recording.constants import Tag
from jitprof.recording.contents import parse
from jitprof.recording.format import pack_text
from jitprof.recording.source import decompress
from jitprof.reports.annotate.asm import annotate_asm
from jitprof.reports.views.by_name import VIEWS
from support.programs import command
from support.recordings import VERSION_1, VERSION_2, VERSION_2_MEMORY, Recording
from support.stacks import user_frames

pytestmark = pytest.mark.portable

# One Numba program, whose source they hold, recorded under Wine and under qemu.
WINDOWS = VERSION_2.with_name("windows-x86_64.jitprof")
AARCH64 = VERSION_2.with_name("linux-aarch64.jitprof")
FILES = {WINDOWS: r"C:\src\demo\program.py", AARCH64: "/opt/demo/program.py"}
HOT = {VERSION_2: "step", WINDOWS: "square", AARCH64: "square"}


def stem(value):
    return value.stem if isinstance(value, Path) else ""


@pytest.fixture
def printed(capfdbinary, monkeypatch):
    """What a command prints. It runs in this process, since emulators are slow to start one."""
    monkeypatch.setattr("gc.set_threshold", lambda *_: None)

    def run(*arguments):
        assert main(list(map(str, arguments))) == 0
        return capfdbinary.readouterr().out.decode()

    return run


@pytest.mark.parametrize("fixture", sorted(VERSION_2.parent.glob("*.jitprof")), ids=stem)
def test_a_fixture_is_whole_and_tells_nothing_of_the_machine_that_made_it(fixture):
    data = fixture.read_bytes()
    contents = parse(data, fixture.name)
    assert not contents.is_damaged
    sources = (decompress(each).encode() for each in contents.sources.values())
    for text in (data.replace(b"\0", b""), *sources):  # a path may be in wide characters
        assert not re.search(rb"[/\\](tmp|home|root|work|Users)[/\\]|Z:\\", text)


@pytest.mark.short_emulated
@pytest.mark.parametrize("fixture", FILES, ids=stem)
def test_numbas_functions_keep_their_names_and_lines(fixture):
    profile = jitprof.load(fixture)
    folded = {user_frames(stack.frames) for stack in profile.stacks}
    seen = {tuple((each.name, each.line) for each in frames if each.file) for frames in folded}
    assert (("<module>", 42), ("größe", 34), ("square", 15)) in seen
    assert (("<module>", 42), ("größe", 36), ("chain", 27), ("wave", 20)) in seen
    own = [each for each in profile.functions if each.name in ("größe", "square", "chain", "wave")]
    assert {each.file for each in own} == {FILES[fixture]}
    assert {frames[0].name for frames in folded} == {"<module>"}
    above_kernels = {each.kind for frames in folded if frames[-1].kind == "jit" for each in frames}
    assert above_kernels == {"python", "jit"}


@pytest.mark.short_emulated
@pytest.mark.parametrize(
    ("fixture", "function", "expected"),
    [
        (AARCH64, "square", ["loop: 128-bit vectors, 2 lanes", r"fmul +v\d+\.2d", "15: values"]),
        (AARCH64, "chain", ["loop: scalar", "bl +sin", r"20: return math.sin\(x\) +\(in wave"]),
        (WINDOWS, "square", ["loop: 256-bit vectors, 4 lanes", r"vmulpd +ymm", "15: values"]),
        (WINDOWS, "chain", ["loop: scalar", "call .*sin", r"20: return math.sin\(x\) +\(in wave"]),
        (VERSION_2, "step", [r"sqrtsd +xmm", r"11: return value\*\*0.5"]),
    ],
    ids=stem,
)
def test_machine_code_is_decoded_as_its_recordings(printed, fixture, function, expected):
    shown = printed("annotate", fixture, function, "--asm")
    assert [pattern for pattern in expected if not re.search(pattern, shown)] == [], shown


@pytest.mark.parametrize("fixture", [VERSION_1, VERSION_2_MEMORY, *HOT], ids=stem)
def test_every_view_is_drawn(printed, fixture):
    profile = jitprof.load(fixture)
    hottest = next(each.name for each in profile.functions if each.kind in ("jit", "python"))
    for view in VIEWS:
        if view != "memory" or profile.allocations:
            assert printed("report", fixture, "--view", view).strip()
    assert hottest in printed("report", fixture, "--view", "flat", "--all")


@pytest.mark.parametrize(
    ("fixture", "clock", "width"),
    [(WINDOWS, "sampler_thread", 256), (AARCH64, "cpu_timer", 128)],
    ids=stem,
)
def test_the_summary_has_the_clock_and_the_vector_finding(printed, fixture, clock, width):
    shown = printed("report", fixture)
    assert f"Clock: {clock}, " in shown
    assert re.search(rf" program\.py:1[45]:\s+a loop runs on {width}-bit vectors", shown)


@pytest.mark.parametrize("fixture", HOT, ids=stem)
def test_every_export_is_written_byte_for_byte(printed, tmp_path, fixture):
    def exported(kind):
        printed("export", fixture, "-f", kind, "-o", tmp_path / kind)
        return (tmp_path / kind).read_bytes()

    name = HOT[fixture]
    assert exported("folded").decode() == printed("export", fixture, "-f", "folded")
    assert b"\r" not in exported("folded")
    assert name in {each.name for each in jitprof.load(tmp_path / "folded").functions}
    assert name.encode() in gzip.decompress(exported("pprof"))
    assert name.encode() in gzip.decompress(exported("firefox"))
    assert name in {each["name"] for each in json.loads(exported("speedscope"))["shared"]["frames"]}
    exported("pstats")
    assert name in {key[2] for key in pstats.Stats(str(tmp_path / "pstats")).stats}
    assert exported("html").lower().startswith(b"<!doctype html>\n")


@pytest.mark.parametrize(
    ("fixture", "mnemonic"), [(WINDOWS, "vmulpd"), (AARCH64, "fmul")], ids=stem
)
def test_the_html_report_lists_machine_code(printed, fixture, mnemonic):
    packed = re.search(r'id="facts"[^>]*>([^<]*)<', printed("export", fixture, "-f", "html"))[1]
    facts = json.loads(zlib.decompress(base64.b64decode(packed)))
    (rows,) = [code["rows"] for code in facts["codes"] if code["title"].startswith("square(")]
    assert any(row["text"].startswith(f"{mnemonic} ") for row in rows)
    assert any("-bit vectors" in row["text"] for row in rows if row["kind"] == "loop")


def test_a_diff_matches_functions_across_platforms_and_warns(printed):
    comparison = json.loads(printed("diff", WINDOWS, AARCH64, "--json"))
    names = [each["name"] for each in comparison["functions"]]
    assert [names.count(name) for name in ("square", "chain", "wave", "größe")] == [1] * 4
    assert "the system differs: windows before; linux after" in comparison["warnings"]
    assert "the architecture differs: x86_64 before; aarch64 after" in comparison["warnings"]


def test_merged_recordings_each_keep_their_architecture():
    report = annotate_asm(jitprof.load(WINDOWS, AARCH64), Options())
    shown = "\n".join(line.plain for line in report.draw(None))
    assert re.search(r"vmulpd +ymm", shown)
    assert re.search(r"fmul +v\d+\.2d", shown)


def test_a_name_that_the_output_cannot_encode_is_escaped(tmp_path):
    path = Recording().region(1, "解く").nodes([(0, 0, 1)]).samples((1, 1)).progress(1)
    path = path.write(tmp_path / "größe 解.jitprof")
    result = command("report", path.name, cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"})
    assert (result.returncode, result.stderr) == (0, "")
    assert r"\u89e3\u304f" in result.stdout
    quote = '"' if host.SYSTEM == "windows" else "'"
    assert rf"jitprof report {quote}gr\xf6\xdfe \u89e3.jitprof{quote} " in result.stdout


def stack_of(tmp_path, *frames, **info):
    """Each frame is a path and a function's name, which a library may lack."""
    recording = Recording(**info)
    for code, (path, name) in enumerate(frames, 1):
        if path.endswith(".py"):
            texts = b"".join(b"\1" + pack_text(text) for text in (name, path))
            recording.add(Tag.PYTHON_CODE, struct.pack("<Qi", code, 1) + texts + pack_text(""))
            continue
        fields = struct.pack("<QQQQQI", code, 0, 0, 0, 0, 0) + pack_text("id") + pack_text(path)
        recording.add(Tag.LIBRARY, fields)
        if name:
            symbol = struct.pack("<QIQI", code, 1, 0, 1) + pack_text(name) + bytes(4)
            recording.add(Tag.SYMBOLS, symbol)
    recording.nodes([(at, 0, at + 1) for at in range(len(frames))]).samples((len(frames), 1))
    (stack,) = jitprof.load(recording.progress(1).write(tmp_path / "made.jitprof")).stacks
    return stack


WINDOWS_START = [
    (r"C:\Windows\SYSTEM32\ntdll.dll", "RtlUserThreadStart"),
    (r"C:\Windows\System32\KERNEL32.DLL", "BaseThreadInitThunk"),
    (r"C:\Python312\python.exe", None),
    (r"C:\Python312\python312.dll", "Py_Main"),
    (r"C:\src\app.py", "main"),
]
FRAMEWORK = "/Library/Frameworks/Python.framework/Versions/3.12"
FRAMEWORK_START = [
    ("/usr/lib/dyld", "start"),
    (f"{FRAMEWORK}/Resources/Python.app/Contents/MacOS/Python", None),
    (f"{FRAMEWORK}/lib/python3.12/lib-dynload/_asyncio.cpython-312-darwin.so", "task_step"),
    (f"{FRAMEWORK}/Python", "PyEval_EvalCode"),
    ("/src/app.py", "main"),
]
MACOS_START = [
    ("/usr/lib/system/libsystem_pthread.dylib", "thread_start"),
    ("/usr/lib/system/libsystem_pthread.dylib", "_pthread_start"),
    ("/opt/py/lib/python3.12/lib-dynload/_asyncio.cpython-312-darwin.so", "task_step"),
    ("/opt/py/lib/libpython3.12.dylib", "PyEval_EvalCode"),
    ("/src/app.py", "main"),
]


@pytest.mark.parametrize(
    ("start", "callees", "shown", "state"),
    [
        (WINDOWS_START, [(r"C:\Python312\DLLs\_lzma.pyd", "code")], [], "interpreter"),
        (
            WINDOWS_START,
            [(r"C:\Python312\DLLs\libffi-8.dll", "ffi_call"), (r"D:\bin\..\Fast.dll", None)],
            ["Fast.dll+0x0"],
            "native",
        ),
        (
            WINDOWS_START,
            [(r"C:\Python312\Lib\site-packages\numba\core\dispatcher.py", "Dispatcher.compile")],
            ["[compiling]"],
            "compiler",
        ),
        (WINDOWS_START, [(r"C:\Windows\VCOMP140.DLL", None)], ["[thread pool spinning]"], "spin"),
        (FRAMEWORK_START, [], [], "interpreter"),
        (
            FRAMEWORK_START,
            [("/usr/lib/libffi.dylib", "ffi_call"), ("/usr/lib/system/libsystem_m.dylib", "sin")],
            ["sin"],
            "native",
        ),
        (
            MACOS_START,
            [
                ("/opt/py/lib/libomp.dylib", "__kmp_suspend_64"),
                ("/usr/lib/system/libsystem_kernel.dylib", "__psynch_cvwait"),
            ],
            ["[thread pool waiting]"],
            "native",
        ),
    ],
)
def test_each_systems_plumbing_folds_away(tmp_path, start, callees, shown, state):
    stack = stack_of(tmp_path, *start, *callees, interpreter_code="4")
    assert [each.name for each in user_frames(stack.frames, stack.state)] == ["main", *shown]
    assert stack.state == state


def test_a_sleeping_worker_of_openblas_is_known_by_its_dll():
    frames = [
        jitprof.Frame("blas.dll+0x10", "native", library=r"C:\libscipy_openblas64_-4e39.dll"),
        jitprof.Frame("NtWaitForMultipleObjects", "native", library=r"C:\Windows\ntdll.dll"),
    ]
    assert [each.name for each in user_frames(frames, "idle")] == ["[thread pool waiting]"]
    assert user_frames(frames, "native") == tuple(frames)


@pytest.mark.parametrize(
    ("file", "library", "short"),
    [
        (r"C:\src\app.py", None, "app.py:3"),
        (r"C:\src\jitprof\jitprof\unwind\objects.py", None, "jitprof/unwind/objects.py:3"),
        ("/src/jitprof/examples/heat.py", None, "heat.py:3"),
        (r"C:\src\Lib\solver.py", None, "solver.py:3"),
        (r"C:\src\Lib\shapes\area.py", None, "area.py:3"),
        (r"C:\Python312\Lib\json\decoder.py", None, "json/decoder.py:3"),
        (r"\\?\C:\env\Lib\site-packages\numpy\lib\_x.py", None, "numpy/lib/_x.py:3"),
        ("/src/Lib/json/decoder.py", None, "decoder.py:3"),
        (None, r"C:\env\numpy\_multiarray_umath.cp312-win_amd64.pyd", "_multiarray_umath.pyd"),
        (None, "/env/numpy/_multiarray_umath.cpython-312-darwin.so", "_multiarray_umath.so"),
    ],
)
def test_each_systems_paths_are_shortened(file, library, short):
    assert place(file, 3, library) == short


@pytest.mark.parametrize(
    ("recorded", "name"),
    [
        (r"C:\Python312\python.exe -X dev src\app.py 1", "app.py"),
        (r"C:\Program Files\Python312\python.exe -m pytest", "-m pytest"),
        (r'python "C:\my work\app.py"', "app.py"),
    ],
)
def test_a_windows_command_names_its_program(recorded, name):
    assert program_name(recorded) == name


def test_only_windows_paths_are_the_same_in_another_case():
    assert paths.is_same_file(r"C:\Src/app.py", r"c:\src\App.py")
    assert paths.is_same_file(r"C:\src\pkg\app.py", r".\pkg\app.py")
    assert not paths.is_same_file(r"C:\src\app.py", r"D:\src\app.py")
    assert not paths.is_same_file("/src/app.py", "/src/App.py")


@pytest.mark.parametrize(
    ("system", "architecture", "is_looked_up"),
    [
        (host.SYSTEM, host.MACHINE, True),
        ("other", host.MACHINE, False),
        (host.SYSTEM, "vax", False),
    ],
)
def test_only_this_platforms_libraries_are_looked_for_here(
    monkeypatch, system, architecture, is_looked_up
):
    contents = parse(AARCH64.read_bytes(), AARCH64.name)
    contents.symbols.clear()
    contents.info["system"] = system
    contents.start = contents.start._replace(architecture=architecture)
    asked = []
    monkeypatch.setattr(local_symbols, "_file_at", lambda path, library: asked.append(path))
    local_symbols.LocalSymbols().add_to(contents)
    assert bool(asked) == is_looked_up


def test_unsampled_time_is_not_blamed_on_signals_where_none_are_used(tmp_path):
    recording = Recording(system="windows", python="3.12.0").samples(("a", 1))
    flags = constants.STOPPED | constants.USED_SAMPLER_THREAD
    recording.add(Tag.PROGRESS, struct.pack("<QQQI", 10**9, 10**9, 0, flags))
    assert notes_on(jitprof.load(recording.write(tmp_path / "made.jitprof"))) == [
        "much time is unsampled: threads live only milliseconds, or the sampler's thread had to"
        " wait for a core"
    ]
