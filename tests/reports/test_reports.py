"""The views, on profiles built by hand."""

import io
import json
import re
import shutil
import subprocess
import textwrap

import pytest
from rich.cells import cell_len

import jitprof
from jitprof.analysis.folding import fold
from jitprof.analysis.options import Options
from jitprof.errors import UsageError
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame
from jitprof.reports.layout import shell_word
from jitprof.reports.views.by_name import VIEWS, write_json, write_text
from support.profiles import (
    EVAL,
    GAP,
    IMPORT,
    jit_frame,
    library_frame,
    numba_script,
    profile_of,
    python_frame,
    stack,
    virtual_frame,
)

every_view = pytest.mark.parametrize("view", VIEWS)
every_view_of_stacks = pytest.mark.parametrize(
    "view", [view for view in VIEWS if view not in ("compile", "findings", "parallel", "memory")]
)
MAIN = python_frame("main")
FUNCTION_FIELDS = {
    *("name", "kind", "file", "first_line", "library"),
    *("self_seconds", "total_seconds", "run_self_seconds", "run_total_seconds"),
}


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    return Terminal()


def drawn(view, profile, stream=None, **options):
    stream = stream or io.StringIO()
    write_text(VIEWS[view](profile, Options(**options)), stream)
    return stream.getvalue()


def data(view, profile, **options):
    stream = io.StringIO()
    write_json(view, VIEWS[view](profile, Options(abridged=False, **options)), stream)
    return json.loads(stream.getvalue())


def lines(text):
    return textwrap.dedent(text).lstrip("\n")


def without_colour(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def folded_names(*frames, state="interpreter"):
    (folded,) = fold(profile_of(stack(1, *frames, state=state))).stacks
    return [frame.name for frame in folded.frames]


def test_the_summary_ranks_kernels_apart_from_compiles_and_imports():
    assert drawn("summary", numba_script(cpu_seconds=1.25, lost=3)) == lines("""
        solve.py --fast: 1.25 s of CPU time in 2.00 s
        Shares are of the running time, 0.400 s
        Not counted: 0.400 s compiling, 0.200 s importing; see --all

        seconds  share  state
          0.290  72.5%  jit
          0.110  27.5%  native
          0.250         unsampled

        seconds   self   total  function        kind     location
          0.290  72.5%   72.5%  Grid.step       jit      solve.py:10
          0.110  27.5%   27.5%  dgemm           native   libblas.so.3
          0.000   0.0%  100.0%  main            python   solve.py:1
          0.000   0.0%   87.5%  driver          jit      solve.py:10
          0.000   0.0%    2.5%  [unknown code]  unknown

        Clock: perf_event, reaching 800 Hz of the 1000 asked
        Samples: 1,000; 3 lost; 10 incomplete (2.5%), all [unknown code]
        Next: jitprof report solve.jitprof --view tree
    """)


def test_a_crowded_summary_fits_one_screen(terminal):
    states = ["jit", "native", "interpreter", "compiler", "unknown"]
    stacks = [
        stack(10, python_frame(f"{'計算' * 40}{i}", file="界" * 90), state=states[i % 5])
        for i in range(50)
    ]
    crowded = profile_of(
        *stacks, finished=False, warnings=("word " * 30,), info={"command": "x" * 99}
    )
    screen = without_colour(drawn("summary", crowded, terminal)).splitlines()
    assert len(screen) == 23
    assert max(map(cell_len, screen)) == 80


def test_the_summary_passes_on_warnings_and_says_when_a_recording_is_unfinished():
    summary = drawn("summary", numba_script(finished=False, warnings=("the disk was full",)))
    assert "Note: the disk was full\nNote: solve.jitprof is unfinished" in summary


def test_the_summary_names_the_main_gap_even_inside_a_compile():
    cut = Frame("[too deep]", "unknown")
    profile = profile_of(stack(1, MAIN, GAP), stack(3, MAIN, cut, state="compiler"))
    assert "4 incomplete (100.0%), most often [too deep]" in drawn("summary", profile)


def test_an_empty_summary_says_what_to_try():
    assert "No samples: only CPU time is sampled" in drawn("summary", profile_of())


def test_merged_recordings_are_all_named_in_the_next_command():
    first, second = numba_script(path="my run"), numba_script(clock="cpu_timer", rate=99)
    summary = drawn("summary", Profile(first.stacks + second.stacks, first._runs + second._runs))
    assert "cpu_timer and perf_event, reaching 1000 Hz of the 99 and 1000 asked" in summary
    assert summary.endswith("Next: jitprof report 'my run' solve.jitprof --view tree\n")


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("path", ["it's $HOME", "two\nlines\x1b[2J1", "caf\udce9"])
def test_a_shell_reads_a_quoted_path_back(path):
    echoed = subprocess.check_output(["bash", "-c", f"printf %s {shell_word(path)}"])
    assert shell_word(path).isprintable()
    assert echoed.decode(errors="surrogateescape") == path


def test_the_flat_view_ranks_by_self_time_and_counts_what_it_leaves_out():
    assert drawn("flat", numba_script(), limit=3) == lines("""
        Shares are of the running time, 0.400 s
        Not counted: 0.400 s compiling, 0.200 s importing; see --all
        seconds   self   total  function   kind    location
          0.290  72.5%   72.5%  Grid.step  jit     solve.py:10
          0.110  27.5%   27.5%  dgemm      native  libblas.so.3
          0.000   0.0%  100.0%  main       python  solve.py:1
        2 more functions; --limit shows more
    """)


def test_an_unabridged_view_gives_compiles_and_imports_in_seconds_and_no_share():
    assert drawn("flat", numba_script(), abridged=False).splitlines()[2:6] == [
        "seconds   self   total  uncounted  function        kind     location",
        "  0.000   0.0%    0.0%      0.400  [compiling]     virtual",
        "  0.290  72.5%   72.5%             Grid.step       jit      solve.py:10",
        "  0.000   0.0%    0.0%      0.200  [importing]     virtual",
    ]


@pytest.mark.parametrize("view", ["summary", "flat", "tree"])
def test_a_selection_with_no_running_time_shows_what_it_has(view):
    profile = profile_of(stack(400, MAIN, state="compiler"))
    [row] = [each for each in drawn(view, profile).splitlines() if "[compiling]" in each]
    assert "0.400" in row


def test_the_tree_puts_the_heaviest_callee_first():
    assert drawn("tree", numba_script()) == lines("""
        Shares are of the running time, 0.400 s
        Not counted: 0.400 s compiling, 0.200 s importing; see --all
        seconds   total   self  function         kind     location
          0.400  100.0%   0.0%  main             python   solve.py:1
          0.350   87.5%   0.0%   driver          jit      solve.py:10
          0.250   62.5%  62.5%    Grid.step      jit      solve.py:10
          0.100   25.0%  25.0%    dgemm          native   libblas.so.3
          0.040   10.0%  10.0%   Grid.step       jit      solve.py:10
          0.010    2.5%   0.0%   [unknown code]  unknown
          0.010    2.5%   2.5%    dgemm          native   libblas.so.3
    """)


def test_a_limited_tree_keeps_the_heaviest_nodes_with_their_paths():
    nodes = data("tree", numba_script(), limit=4)["nodes"]
    assert [(node["depth"], node["name"]) for node in nodes] == [
        (0, "main"),
        (1, "[compiling]"),
        (1, "driver"),
        (2, "Grid.step"),
    ]


def test_the_tree_leaves_out_slivers_unless_asked():
    profile = profile_of(stack(999, MAIN), stack(1, MAIN, jit_frame("sliver")))
    assert drawn("tree", profile).endswith("1 more call; --limit shows more\n")
    assert "sliver" in drawn("tree", profile, abridged=False)


def test_the_tree_merges_direct_recursion_unless_asked():
    profile = profile_of(stack(1, MAIN, *[jit_frame("fib")] * 30))
    assert len(data("tree", profile)["nodes"]) == 2
    assert len(data("tree", profile, folded=False)["nodes"]) == 31


def test_callers_are_shown_with_the_line_of_the_call():
    assert drawn("callers", numba_script(), function="step") == lines("""
        Shares are of the running time, 0.400 s
        Not counted: 0.400 s compiling, 0.200 s importing; see --all
        seconds  total  function       kind    location
          0.290  72.5%  Grid.step      jit     solve.py:10
          0.250  62.5%    from driver  jit     solve.py
          0.040  10.0%    from main    python  solve.py:6
    """)


def test_rare_callers_are_left_out_until_the_function_is_named():
    kernel = jit_frame("kernel")
    profile = profile_of(stack(999, MAIN, kernel), stack(1, python_frame("rare"), kernel))
    assert "from rare" not in drawn("callers", profile)
    assert "from rare" in drawn("callers", profile, function="kernel")


def test_a_gap_is_never_bridged_to_invent_a_caller():
    (dgemm,) = data("callers", numba_script(), function="dgemm")["functions"]
    assert [caller["name"] for caller in dgemm["callers"]] == ["driver", "[unknown code]"]


def test_a_recursive_call_counts_once_per_stack():
    profile = profile_of(stack(500, MAIN, *[jit_frame("fib")] * 30))
    (fib,) = data("callers", profile, function="fib")["functions"]
    assert {each["name"]: each["seconds"] for each in fib["callers"]} == {"main": 0.5, "fib": 0.5}


def test_a_misspelt_function_gets_a_suggestion():
    with pytest.raises(UsageError, match=r"called drivr; did you mean driver\?"):
        drawn("callers", numba_script(), function="drivr")


def test_each_thread_is_shown_with_what_it_does_most():
    assert drawn("threads", numba_script()) == lines("""
        Shares are of the running time, 0.400 s
        Not counted: 0.400 s compiling, 0.200 s importing; see --all
        seconds  share  pid  thread  name        main state   hottest function
          0.390  97.5%    7       7  MainThread  jit 72.5%    Grid.step
          0.010   2.5%    7       8  worker      native 2.5%  dgemm
    """)


def game():
    """Zones within zones, one of them recursive, around a compile and a collection."""
    tick, draw = virtual_frame("tick", line=4), virtual_frame("draw", line=8)
    return profile_of(
        stack(500, MAIN, tick, draw, draw, jit_frame("blit")),
        stack(200, MAIN, tick, virtual_frame("draw", line=9), state="shading"),
        stack(150, MAIN, tick, state="gc"),
        stack(100, MAIN, tick, state="compiler"),
        stack(50, MAIN, IMPORT, state="interpreter"),
    )


def test_the_summary_gives_the_time_inside_each_virtual_function_and_in_any_state():
    assert drawn("summary", game()) == lines("""
        solve.py --fast: 1.00 s of CPU time in 2.00 s
        Shares are of the running time, 0.850 s
        Not counted: 0.100 s compiling, 0.050 s importing; see --all

        seconds  share  state
          0.500  58.8%  jit
          0.200  23.5%  shading
          0.150  17.6%  gc
          0.000         unsampled

        seconds   self   total  function  kind     location
          0.500  58.8%   58.8%  blit      jit      solve.py:10
          0.200  23.5%   82.4%  draw      virtual  game.lua:3
          0.150  17.6%  100.0%  tick      virtual  game.lua:3
          0.000   0.0%  100.0%  main      python   solve.py:1

        seconds   total  virtual function  main states               location
          0.850  100.0%  tick              jit 58.8%, shading 23.5%  game.lua:3
          0.700   82.4%  draw              jit 58.8%, shading 23.5%  game.lua:3

        Clock: perf_event, reaching 1000 Hz of the 1000 asked
        Samples: 1,000; 0 lost; 0 incomplete
        Next: jitprof report solve.jitprof --view tree
    """)


def test_a_summary_with_many_virtual_functions_fits_one_screen_and_points_to_the_rest():
    profile = profile_of(*(stack(10, MAIN, virtual_frame(f"zone {i}")) for i in range(50)))
    screen = drawn("summary", profile).splitlines()
    summary = data("summary", profile)
    assert len(screen) <= 23
    assert screen[-1].endswith("--view virtual")
    assert len(summary["virtual_functions"]) + summary["omitted_virtual_functions"] == 50
    assert len(data("virtual", profile)["functions"]) == 50


def test_a_virtual_functions_self_time_ends_where_the_next_one_begins():
    tick, draw = data("virtual", game())["functions"]
    assert set(tick) == FUNCTION_FIELDS | {"states", "run_states"}
    assert (tick["self_seconds"], draw["self_seconds"]) == pytest.approx((0.25, 0.7))
    assert draw["states"] == {"jit": 0.5, "shading": 0.2}


def test_compiles_and_imports_are_not_virtual_functions():
    assert data("summary", numba_script())["virtual_functions"] == []
    assert "None was sampled" in drawn("virtual", numba_script())


def test_the_lines_view_tells_a_functions_lines_apart():
    assert drawn("lines", game(), limit=3) == lines("""
        Shares are of the running time, 0.850 s
        Not counted: 0.100 s compiling, 0.050 s importing; see --all
        seconds   self   total  function  kind     location
          0.500  58.8%   58.8%  blit      jit      solve.py
          0.200  23.5%   23.5%  draw      virtual  game.lua:9
          0.150  17.6%  100.0%  tick      virtual  game.lua:4
        2 more lines; --limit shows more
    """)
    rows = data("lines", game())["lines"]
    assert set(rows[0]) == FUNCTION_FIELDS | {"line", "called_from"}
    assert [row["total_seconds"] for row in rows if row["line"] == 8] == [0.5]


@pytest.mark.parametrize("state", ["interpreter", "compiler"])
@pytest.mark.parametrize("position", range(7))
def test_folding_never_hides_a_virtual_frame(state, position):
    compiler = library_frame("compile", "numba/core/dispatcher.py")
    frames = [EVAL, MAIN, IMPORT, library_frame("<module>", "umap/__init__.py"), compiler, EVAL]
    frames.insert(position, virtual_frame("zone"))
    assert "zone" in folded_names(*frames, state=state)


def test_a_compile_folds_from_where_the_compiler_was_entered():
    fit = library_frame("fit", "umap/umap_.py")
    compiler = library_frame("compile", "numba/core/dispatcher.py")
    frames = [MAIN, fit, compiler, IMPORT, library_frame("parse", "llvmlite/binding/module.py")]
    assert folded_names(*frames, state="compiler") == ["main", "fit", "[compiling]"]


def test_a_compile_takes_in_the_users_overloads_but_not_the_kernel_that_caused_it():
    compiler = library_frame("compile", "numba/core/dispatcher.py")
    frames = [MAIN, jit_frame("kernel"), compiler, python_frame("overload"), compiler]
    assert folded_names(*frames, state="compiler") == ["main", "kernel", "[compiling]"]


def test_a_compile_during_an_import_is_not_also_counted_as_importing():
    compiler = library_frame("compile", "numba/core/dispatcher.py")
    frames = [MAIN, IMPORT, library_frame("<module>", "umap/__init__.py"), compiler]
    assert folded_names(*frames, state="compiler") == ["main", "[compiling]"]


def test_jitprofs_own_hooks_do_not_unfold_an_import():
    hook = python_frame("hook", file=jitprof.__file__)
    assert folded_names(MAIN, IMPORT, hook) == ["main", "[importing]"]


def test_an_import_does_not_hide_the_users_own_module_or_any_kernel():
    own = python_frame("<module>", file="/home/ada/mesh.py")
    library = library_frame("<module>", "umap/__init__.py")
    assert folded_names(MAIN, IMPORT, own) == ["main", "<module>"]
    assert folded_names(MAIN, IMPORT, own, IMPORT, library) == ["main", "<module>", "[importing]"]
    assert folded_names(MAIN, IMPORT, library, jit_frame("warm")) == ["main", "<module>", "warm"]


def test_a_stack_of_nothing_but_scaffolding_keeps_its_time():
    assert folded_names(EVAL) == [EVAL.name]
    assert folded_names(EVAL, python_frame("_run_code", file="<frozen runpy>")) == ["_run_code"]


@pytest.mark.parametrize("view", ["summary", "flat", "tree", "callers"])
def test_unfolded_views_show_plumbing_and_the_insides_of_imports(view):
    hidden = [EVAL.name, "numpy/__init__.py"]
    assert not any(name in drawn(view, numba_script()) for name in hidden)
    assert all(name in drawn(view, numba_script(), folded=False, abridged=False) for name in hidden)


def test_the_json_has_exactly_the_documented_fields():
    views = ["summary", "flat", "tree", "callers", "threads"]
    summary, flat, tree, callers, threads = (data(view, numba_script()) for view in views)
    common = {
        *("version", "view", "seconds", "run_seconds"),
        *("compiling_seconds", "importing_seconds", "adapter_seconds"),
    }
    assert set(summary) - common == {
        *(
            "unsampled_seconds",
            "own_recompile_seconds",
            "incomplete_run_seconds",
            "run_states",
            "children_seconds",
            "only_machine_code",
            "duration",
            "samples",
        ),
        *("put_off", "overflowed", "damaged_parts", "selection", "memory"),
        *("lost", "incomplete", "gaps", "rate_reached", "states", "functions", "recordings"),
        *(
            "virtual_functions",
            "omitted_virtual_functions",
            "notes",
            "findings",
            "omitted_findings",
        ),
    }
    assert set(summary["recordings"][0]) == {
        "path",
        "pid",
        "command",
        "clock",
        "rate",
        "finished",
        "mode",
        "host",
        "named",
    }
    assert set(flat) == set(callers) == common | {"functions", "omitted"}
    assert set(tree) == common | {"nodes", "omitted"}
    assert set(threads) == common | {"threads", "omitted"}
    assert set(summary["functions"][0]) == set(flat["functions"][0]) == FUNCTION_FIELDS
    assert set(tree["nodes"][0]) == FUNCTION_FIELDS | {"depth"}
    assert set(callers["functions"][0]) == FUNCTION_FIELDS | {"callers"}
    assert set(callers["functions"][0]["callers"][0]) == {
        *("name", "kind", "file", "first_line", "library", "line", "seconds", "run_seconds")
    }
    assert set(threads["threads"][0]) == {
        *("pid", "thread_id", "thread_name", "samples", "seconds", "states", "hottest"),
        *("run_seconds", "run_states"),
    }


@pytest.mark.parametrize("folded", [True, False])
def test_self_times_add_up_to_the_whole(folded):
    for view, rows in [("flat", "functions"), ("tree", "nodes"), ("lines", "lines")]:
        report = data(view, numba_script(), folded=folded)
        assert sum(row["self_seconds"] for row in report[rows]) == pytest.approx(1.0)


@every_view
def test_an_empty_profile_works(view):
    assert drawn(view, profile_of()).strip()
    assert data(view, profile_of())["seconds"] == 0


@every_view_of_stacks
def test_a_stack_thousands_deep_works(view):
    profile = profile_of(
        stack(1, *[python_frame("ping"), python_frame("pong")] * 2500, virtual_frame("end"))
    )
    assert "end" in drawn(view, profile)
    assert max(map(len, drawn(view, profile).splitlines())) <= 80
    assert '"end"' in json.dumps(data(view, profile))


@every_view_of_stacks
def test_a_pipe_gets_whole_names_and_no_colour(view, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    name = "very_long_" * 40
    report = drawn(view, profile_of(stack(1, virtual_frame(name))))
    assert name in report
    assert "\x1b" not in report


@every_view_of_stacks
def test_a_terminal_gets_colour_and_lines_that_fit(view, terminal):
    report = drawn(view, profile_of(stack(1, MAIN, virtual_frame("very_long_" * 40))), terminal)
    assert "\x1b[" in report
    assert max(map(len, without_colour(report).splitlines())) == 80


@every_view_of_stacks
def test_names_stay_inert_text(view, terminal, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    name, shown = "[/b]:smile:\x1b[2J\n\udc80", r"[/b]:smile:\x1b[2J\n\udc80"
    profile = profile_of(
        stack(1, Frame(name, "jit", name), Frame(name, "virtual"), state=name, thread_name=name),
        path=name,
        clock=name,
        warnings=(name,),
        info={"command": name},
    )
    for report in drawn(view, profile), without_colour(drawn(view, profile, terminal)):
        assert shown in report
        assert report.replace("\n", "").isprintable()
    assert json.dumps(name) in json.dumps(data(view, profile))
