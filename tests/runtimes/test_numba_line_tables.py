"""What the line tables say, read from the IR that LLVM turns into machine code."""

import json

import pytest

from support.kernels import NUMBA, program
from support.programs import python, run_program, write_program

pytestmark = pytest.mark.xdist_group("numba_line_tables")

# `report` prints, by function's name, its file, its first line and the places of its instructions.
READER = r"""
    import json, os, re
    from jitprof.runtimes.numba.debug_info import has_our_lines
    from jitprof.base.variants import plain_name

    def library_of(function):
        (result,) = function.overloads.values()
        return result.library

    def tables(*libraries):
        found = {}
        for library in libraries:
            nodes = {
                number: dict(re.findall(r'(\w+): ("[^"]*"|[^,)]*)', fields))
                for number, fields in re.findall(r"(?m)^(!\d+) = (.*)", library.get_llvm_str())
            }
            def text(quoted):
                byte = lambda escape: bytes.fromhex(escape[1].decode())
                return re.sub(rb"\\(\w\w)", byte, quoted[1:-1].encode()).decode()
            def file_of(scope):
                file = nodes[scope["file"]]
                return os.path.join(text(file["directory"]), text(file["filename"]))
            for node in nodes.values():
                if "scope" in node and "line" in node and "file" not in node:
                    scope = function = nodes[node["scope"]]
                    while "name" not in function:
                        function = nodes[function["scope"]]
                    start = [file_of(function), int(function.get("line", 0))]
                    name = plain_name(text(function["name"]))
                    entry = found.setdefault(name, {"start": start, "rows": []})
                    if node["line"] != "0":
                        entry["rows"].append([file_of(scope), int(node["line"])])
        return found

    def report(*libraries):
        print(json.dumps(tables(*libraries)))
"""

HELPERS = """
    from numba import njit

    @njit(inline="always")
    def pasted(x):
        return x * x + 3
"""
KERNELS = """
    from helpers import pasted
    from numba.experimental import jitclass
    jitprof.enable_lines()

    @njit(parallel=True)  # loop start
    def loop(a):
        scale = a[0]
        for i in numba.prange(len(a)):  # prange
            x = math.sin(a[i])  # sine
            a[i] = pasted(x) * scale  # store

    @njit(parallel=True)
    def reduction(a):
        b = a[1:]
        return np.sum(b)  # np.sum

    @njit(parallel=True)
    def parallel_expression(a, flag):
        b = a
        if flag:
            b = np.sin(a) * a  # parallel expression
        return b

    @njit
    def expression(a):
        b = a[1:]
        return np.sin(b) * b + 1  # expression

    @numba.stencil  # stencil start
    def smooth(a):
        return a[-1] * a[1]  # stencil kernel

    @njit
    def with_stencil(a):
        b = a[1:]
        return smooth(b)  # stencil call

    @njit  # generator start
    def größe(a):
        for x in a:  # generator loop
            yield x * x  # yield

    @numba.vectorize  # ufunc start
    def ufunc(x):
        return x * x  # ufunc

    @jitclass([("x", numba.float64)])
    class Grid:
        def __init__(self):
            self.x = 1.0

        def step(self):  # method start
            self.x *= 3  # method

    typed = {"njit": njit}
    exec(compile("@njit\\ndef cell(x):\\n  return x * x", "<ipython-input-1>", "exec"), typed)

    libraries = []
    finalize = numba.core.codegen.JITCodeLibrary.finalize
    numba.core.codegen.JITCodeLibrary.finalize = lambda it: (finalize(it), libraries.append(it))
    a = np.ones(9)
    loop(a), reduction(a), parallel_expression(a, True), expression(a), with_stencil(a)
    größe(a), ufunc(a), Grid().step(), typed["cell"](2.0)
    report(*libraries)
"""


class Tables:
    def __init__(self, printed, file, source):
        self.functions = json.loads(printed)
        self._file = file
        self._lines = source.splitlines()

    def at(self, comment):
        (number,) = (n for n, line in enumerate(self._lines, 1) if line.endswith(f"# {comment}"))
        return self._file, number

    def start(self, name):
        return tuple(self.functions[name]["start"])

    def rows(self, name):
        return set(map(tuple, self.functions[name]["rows"]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("line tables é")


@pytest.fixture(scope="module")
def tables(folder):
    write_program(folder, HELPERS, "helpers.py")
    source = program(NUMBA, READER, KERNELS)
    printed = run_program(folder, source, env={"PYTHONWARNINGS": "error"})
    return Tables(printed, str(folder / "program.py"), source)


def test_a_parallel_loop_is_on_its_own_lines_and_those_pasted_into_it(tables, folder):
    assert tables.start("loop.<parallel loop>") == tables.start("loop") == tables.at("loop start")
    own = set(map(tables.at, ("prange", "sine", "store")))
    assert tables.rows("loop.<parallel loop>") == own
    assert tables.rows("pasted") == {(str(folder / "helpers.py"), 5)}


@pytest.mark.parametrize(
    ("name", "comments"),
    [
        ("reduction.<parallel loop>", ["np.sum"]),
        ("parallel_expression.<parallel loop>", ["parallel expression"]),
        ("expression.<array expression>", ["expression"]),
        ("with_stencil.<stencil>", ["stencil call", "stencil start", "stencil kernel"]),
    ],
)
def test_code_that_numba_writes_is_on_the_line_that_it_was_written_for(tables, name, comments):
    assert tables.rows(name) == set(map(tables.at, comments))


@pytest.mark.parametrize(
    ("name", "start", "body"),
    [
        ("größe", "generator start", ["generator loop", "yield"]),
        ("ufunc", "ufunc start", ["ufunc"]),
        ("Grid.step", "method start", ["method"]),
    ],
)
def test_a_function_has_its_name_first_line_and_lines(tables, name, start, body):
    assert tables.start(name) == tables.at(start)
    assert tables.rows(name) - {tables.at(start)} == set(map(tables.at, body))


def test_a_file_that_is_no_path_stays_as_it_is(tables):
    assert tables.start("cell") == ("<ipython-input-1>", 1)
    assert ("<ipython-input-1>", 3) in tables.rows("cell")


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("<Python entry of loop>", "<glue>"),
        ("<C entry of loop>", "<glue>"),
        ("<method entry of Grid.step>", "<glue>"),
        ("<worker entry of loop.<parallel loop>>", "<glue>"),
        ("<parallel launcher of loop.<parallel loop>>", "<glue>"),
        ("<ufunc loop of ufunc>", "<generated>"),
    ],
)
def test_wrappers_have_no_source(tables, name, file):
    assert (tables.start(name), tables.rows(name)) == ((file, 0), set())


def test_a_parallel_loop_given_to_python_c_is_told_from_the_text_that_numba_wrote(tmp_path):
    kernel = """
        jitprof.enable_lines()
        @njit(parallel=True)
        def loop(a):
            for i in numba.prange(len(a)):  # prange
                a[i] = math.sin(a[i])  # body
        loop(np.ones(3))
        report(library_of(loop))
    """
    source = program(NUMBA, READER, kernel)
    tables = Tables(python("-c", source, cwd=tmp_path).stdout, "<string>", source)
    assert tables.rows("loop.<parallel loop>") == {tables.at("prange"), tables.at("body")}


def test_functions_with_lines_without_and_with_numbas_own_debug_info_inline_each_other(tmp_path):
    source = """
        def layer(name, callee, **options):
            def function(x):
                return callee(x) * x + 1
            function.__qualname__ = name
            return njit("float64(float64)", **options)(function)

        with jitprof.Profiler():
            lined = layer("lined", math.sqrt)
            debugged = layer("debugged", math.sqrt, debug=True)
        unrelated = layer("unrelated", math.sqrt)
        bare = layer("bare", lined)
        with jitprof.Profiler():
            outer = layer("outer", bare)
            over_debugged = layer("over_debugged", debugged)
            debugged_over = layer("debugged_over", outer, debug=True)
        assert (outer(4), over_debugged(4), debugged_over(4)) == (149, 37, 597)

        for function in lined, bare, outer, over_debugged, debugged_over:
            assert has_our_lines(library_of(function))
        for function in unrelated, debugged:
            assert not has_our_lines(library_of(function))
            assert 'producer: "jitprof' not in library_of(function).get_llvm_str()
        assert "DILocalVariable" in library_of(debugged_over).get_llvm_str()
        report(library_of(outer))
    """
    printed = run_program(tmp_path, program(NUMBA, READER, source))
    expected = {"outer", "lined", "<Python entry of outer>", "<C entry of outer>"}
    assert set(json.loads(printed)) == expected


def test_a_function_keeps_the_choice_that_held_as_its_lowering_began(tmp_path):
    source = """
        profiler = jitprof.Profiler()

        def calling(action):
            return intrinsic(lambda context: (numba.void(), lambda *arguments: action() and None))

        start, stop = calling(profiler.start), calling(profiler.stop)

        @njit
        def starts(x):
            start()
            yield x

        @njit
        def stops(x):
            stop()
            yield x

        assert [*starts(1), *stops(2)] == [1, 2]
        report(library_of(starts), library_of(stops))
    """
    printed = run_program(tmp_path, program(NUMBA, READER, source))
    assert {"stops", "<Python entry of stops>"} <= set(json.loads(printed))
    assert "starts" not in printed
