"""LuaJIT through lupa, against known call graphs, CPU clocks and LuaJIT's own profiler."""

import time
from collections import Counter
from itertools import groupby, pairwise
from threading import Thread

import pytest

import jitprof
from jitprof import errors
from support.programs import command, profile_program, python, run_program, write_program
from support.stacks import assert_complete, assert_share, names, samples, seconds, under

luajit = pytest.importorskip("lupa.luajit21", reason="lupa has no LuaJIT here")

TWO_FUNCTIONS = """\
local function heavy(count)
    local x = 1
    for i = 1, count do x = (x * 1.000001 + i) % 1000 end
    return x
end
local function light(count)
    local x = 1
    for i = 1, count do x = (x * 1.000001 + i) % 1000 end
    return x
end
function both(count)
    local began = os.clock()
    heavy(3 * count)
    local between = os.clock()
    light(count)
    return between - began, os.clock() - between
end
"""


@pytest.fixture(autouse=True)
def _was_followed():
    """The adapter warns only once, perhaps in another file's test, whose output is hidden."""
    yield
    assert not [each for each in errors._already_warned if "luajit" in str(each)]


def runtime(source, compiles=True):
    lua = luajit.LuaRuntime()
    if not compiles:
        lua.execute("jit.off()")
    lua.execute(source, name="@game.lua")
    return lua


def repeat(work, cpu_seconds):
    results, until = [], time.thread_time() + cpu_seconds
    while time.thread_time() < until:
        results.append(work())
    return results


def record(work, cpu_seconds=0.4, rate=2000):
    with jitprof.Profiler(rate=rate) as profiler:
        repeat(work, cpu_seconds)
    return under(profiler.profile.stacks, "repeat")


def lua_frames(stack):
    return [frame for frame in stack.frames if frame.kind == "virtual"]


def in_state(stacks, state):
    return [stack for stack in stacks if stack.state == state]


@pytest.mark.short
@pytest.mark.parametrize("state", ["jit", "interpreter"])
def test_two_functions_have_their_names_lines_and_shares(state):
    with jitprof.Profiler(rate=2000) as profiler:
        both = runtime(TWO_FUNCTIONS, compiles=state == "jit").globals().both
        heavy, light = map(sum, zip(*repeat(lambda: both(100_000), 0.4), strict=True))
    stacks = under(profiler.profile.stacks, "repeat")
    assert_complete(stacks, 0.99)
    assert_share(under(stacks, "heavy"), under(stacks, "both"), heavy / (heavy + light))
    assert seconds(in_state(stacks, state)) > 0.9 * seconds(stacks)
    hottest = max(under(stacks, "heavy"), key=lambda stack: stack.samples)
    places = [(f.name, f.file, f.first_line, f.line) for f in lua_frames(hottest)]
    assert places == [("both", "game.lua", 11, 13), ("heavy", "game.lua", 1, 3)]


def test_a_function_is_one_row_in_traces_and_in_the_interpreter():
    lua = runtime(TWO_FUNCTIONS)
    both = lua.globals().both

    def work():
        both(200_000)
        lua.execute("jit.off() jit.flush()")
        both(100_000)
        lua.execute("jit.on()")

    stacks = under(record(work), "heavy")
    assert {"jit", "interpreter"} <= {stack.state for stack in stacks}
    frames = {(f.kind, f.file, f.first_line) for s in stacks for f in s.frames if f.name == "heavy"}
    assert frames == {("virtual", "game.lua", 1)}


def test_traces_and_side_traces_are_frames_and_inlined_calls_show():
    source = """\
    local function steps(x, i)
        if x < 0 then error() end
        x = math.sqrt(math.sqrt(x + i))
        if x < 0 then error() end
        return x
    end
    function walk(count)
        local x = 1
        for i = 1, count do
            if i % 2 == 0 then x = steps(x, i) else x = steps(x, 1) + 1 end
        end
    end
    """
    walk = runtime(source).globals().walk
    stacks = record(lambda: walk(100_000))
    assert_complete(stacks, 0.99)
    traces = {f for stack in in_state(stacks, "jit") for f in stack.frames if "trace " in f.name}
    assert {frame.name.split()[0] for frame in traces} == {"trace", "side"}
    assert {(frame.kind, frame.file) for frame in traces} == {("jit", "game.lua")}
    inlined = in_state(under(stacks, "steps"), "jit")
    assert seconds(inlined) > 0.4 * seconds(stacks)
    hottest = max(inlined, key=lambda stack: stack.samples)
    assert [(f.name, f.inlined) for f in lua_frames(hottest)] == [("walk", False), ("steps", True)]


NAMED = """\
local function look() ask() end
function global() look() end
local function in_local() global() end
Module = {inner = {}}
function Module.field() in_local() end
local Class = {}
function Class:method() Module.field() end
local function tail() return Class:method() end
return function() (function() tail() end)() end
"""


@pytest.mark.parametrize("is_loaded_first", [True, False])
def test_functions_are_named_by_their_definitions_or_else_by_what_holds_them(
    is_loaded_first, tmp_path
):
    load = f"run = lua.execute({NAMED!r}, name='@lib/game.lua')"
    output = run_program(
        tmp_path,
        f"""
        import jitprof, lupa.luajit21
        lua = lupa.luajit21.LuaRuntime()
        {load if is_loaded_first else ""}
        def ask():
            print(*(frame.name for frame in jitprof.dump_stack() if frame.kind == "virtual"))
        lua.globals().ask = ask
        with jitprof.Profiler():
            {"" if is_loaded_first else load}
            run()
        """,
    )
    # Once `tail` has left the stack, only the method's own argument leads to the class.
    method = "self.method" if is_loaded_first else "Class.method"
    expected = ["game.lua:9", "game.lua:9", method, "Module.field", "in_local", "global", "look"]
    assert output.split() == expected


def test_a_function_at_a_reused_address_has_its_own_name():
    seen = []
    with jitprof.Profiler():
        lua = runtime("")
        lua.globals().ask = lambda: seen.append(
            [frame.name for frame in jitprof.dump_stack() if frame.kind == "virtual"][-1]
        )
        for number in range(100, 130):
            lua.execute(f"function f{number}() ask() end f{number}() f{number} = nil")
            lua.execute("collectgarbage()")
    assert seen == [f"f{number}" for number in range(100, 130)]


def test_traces_from_before_the_profiler_are_found(tmp_path):
    output = run_program(
        tmp_path,
        f"""
        import time, jitprof, lupa.luajit21
        lua = lupa.luajit21.LuaRuntime()
        lua.execute({TWO_FUNCTIONS!r})
        both = lua.globals().both
        for _ in range(300):
            both(100)
        with jitprof.Profiler("out.jitprof", rate=2000):
            until = time.process_time() + 0.2
            while time.process_time() < until:
                both(100_000)
        """,
    )
    stacks = jitprof.load(tmp_path / "out.jitprof").stacks
    assert output == ""
    assert_complete(stacks, 0.99)
    assert seconds(in_state(under(stacks, "heavy"), "jit")) > 0.6 * seconds(stacks)


def test_lua_and_python_call_each_other_through_a_coroutine():
    source = """\
    function leaf(count) local x = 0 for i = 1, count do x = x + i % 7 end return x end
    local function body(back) while true do back() coroutine.yield() end end
    function enter(back) coroutine.wrap(body)(back) end
    """
    lua = runtime(source).globals()

    def back():
        lua.leaf(200_000)
        sum(range(20_000))

    stacks = record(lambda: lua.enter(back))
    assert_complete(stacks, 0.99)
    complete = [stack for stack in stacks if stack.complete]
    chains = {names(stack, "python", "virtual")[-4:] for stack in under(complete, "leaf")}
    assert chains == {("enter", "body", back.__qualname__, "leaf")}
    in_python = [stack for stack in complete if names(stack)[-1] == back.__qualname__]
    assert seconds(in_state(in_python, "interpreter")) > 0.95 * seconds(in_python) > 0


@pytest.mark.parametrize("compiles", [True, False])
def test_ffi_calls_and_callbacks_keep_their_callers(compiles):
    source = """\
    local ffi = require("ffi")
    ffi.cdef[[void *memset(void *, int, size_t);
              void qsort(void *, size_t, size_t, int (*)(const int *, const int *));]]
    local block, numbers = ffi.new("char[?]", 1e5), ffi.new("int[20]")
    local function fill() for i = 1, 200 do ffi.C.memset(block, i, 1e5) end end
    local function compare(a, b) local x = 0 for i = 1, 1e4 do x = x + i % 7 end return 0 end
    local callback = ffi.cast("int (*)(const int *, const int *)", compare)
    local function sort() ffi.C.qsort(numbers, 20, 4, callback) end
    jit.off(sort)
    function main() fill() sort() end
    """
    with jitprof.Profiler():
        main = runtime(source, compiles).globals().main
    stacks = record(main)
    assert_complete(stacks, 0.99)
    filling = under(stacks, "fill")
    assert seconds(in_state(filling, "native")) > 0.8 * seconds(filling) > 0
    hottest = max(under(stacks, "compare"), key=lambda stack: stack.samples)
    assert names(hottest, "virtual") == ("main", "sort", "compare")
    between = names(hottest)[names(hottest).index("sort") :]
    assert any("qsort" in name for name in between)


def test_a_tiny_callback_is_entered_and_left_with_no_misplaced_frame():
    source = """\
    local ffi = require("ffi")
    ffi.cdef"void qsort(void *, size_t, size_t, int (*)(const int *, const int *));"
    local function compare(a, b) return a[0] - b[0] end
    local callback = ffi.cast("int (*)(const int *, const int *)", compare)
    local numbers = ffi.new("int[5000]")
    function sort() ffi.C.qsort(numbers, 5000, 4, callback) end
    jit.off(sort)
    """
    with jitprof.Profiler():
        sort = runtime(source).globals().sort
    stacks = record(sort, 0.6, rate=10_000)
    assert_complete(stacks, 0.98)
    orders = {
        tuple(f.name[:5] for f in stack.frames if f.kind == "virtual" or "qsort" in f.name)
        for stack in stacks
    }
    for order in orders:
        assert "sort" not in order[1:]
        assert "compa" not in order or order[-2:] == ("qsort", "compa")
    assert under(stacks, "compare")


def test_a_deep_recursion_keeps_both_ends():
    source = """\
    local function leaf() local x = 0 for i = 1, 5e6 do x = (x + i) % 1000 end return x end
    local function down(depth) return 1 + (depth == 0 and leaf() or down(depth - 1)) end
    function top() down(5000) end
    """
    with jitprof.Profiler():
        top = runtime(source).globals().top
    stacks = record(top, 0.3, rate=200)
    deep = under(stacks, "leaf")
    assert seconds(deep) > 0.7 * seconds(stacks)
    for stack in deep:
        chain = [name for name, _ in groupby(names(stack, "virtual", "unknown"))]
        assert chain == ["top", "down", "[too deep]", "down", "leaf"]


def test_threads_run_runtimes_that_are_flushed_and_closed():
    def use(name):
        source = TWO_FUNCTIONS.replace("heavy", name)

        def work():
            lua = runtime(source)
            for _ in range(2):
                lua.globals().both(30_000)
                lua.execute("jit.flush()")

        repeat(work, 0.3)

    threads = [Thread(target=use, args=[name], name=name) for name in ("first", "second")]
    with jitprof.Profiler(rate=2000) as profiler:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    stacks = under(profiler.profile.stacks, "repeat")
    assert_complete(stacks, 0.98)
    for name in ("first", "second"):
        assert {stack.thread_name for stack in under(stacks, name)} == {name}


STRESS = """\
local ffi = require("ffi")
ffi.cdef"int abs(int);"
local function spin(count)
    local x = 0
    for i = 1, count do x = x + math.floor(i / 3) + math.sin(i) + ffi.C.abs(i) end
    return x
end
local function deep(depth)
    if depth == 0 then return spin(5) + 1 end
    return deep(depth - 1) + 1
end
local function litter(count)
    local kept = {}
    for i = 1, count do kept[i % 16 + 1] = {i, tostring(i) .. "x"} end
    return #kept
end
local function fail(round)
    spin(20)
    if round % 2 == 0 then error("planned") end
    return round + nil
end
local function guard(round)
    local is_fine = pcall(fail, round)
    return is_fine
end
local function many(...)
    local count = select("#", ...) + spin(10)
    return count, ...
end
local function index(_, key)
    return spin(key) + 1
end
local proxy = setmetatable({}, {__index = index})
local function produce()
    for i = 1, 10 do coroutine.yield(deep(i * 20)) end
end
local function consume()
    for _ in coroutine.wrap(produce) do litter(10) end
end
local function finalize()
    spin(3)
end
function reenter()
    spin(50)
end
function main(rounds, back)
    for round = 1, rounds do
        deep(round % 150)
        litter(300)
        if round % 8 < 2 then guard(round) end
        many(1, 2, 3, proxy[20])
        consume()
        getmetatable(newproxy(true)).__gc = finalize
        back()
    end
    collectgarbage()
    if math.random(20) == 1 then jit.flush() end
end
"""
# Each function's callees, with the lines that call them.
CALLS = {
    "main": {"deep": 48, "litter": 49, "guard": 50, "many": 51, "index": 51, "consume": 52},
    "deep": {"spin": 9, "deep": 10},
    "guard": {"fail": 23},
    "fail": {"spin": 18},
    "many": {"spin": 27},
    "index": {"spin": 31},
    "consume": {"produce": 38, "litter": 38},
    "produce": {"deep": 35},
    "finalize": {"spin": 41},
    "reenter": {"spin": 44},
}


def is_possible(caller, callee):
    if callee.name == "finalize":  # the collector runs it wherever it likes
        return True
    if "back" in caller.name:
        return callee.name == "reenter"
    if "back" in callee.name:
        return (caller.name, caller.line) == ("main", 54)
    return CALLS.get(caller.name, {}).get(callee.name, -1) == caller.line


@pytest.mark.parametrize("compiles", [True, False])
def test_no_complete_stack_is_wrong_under_stress(compiles):
    with jitprof.Profiler():
        lua = runtime(STRESS, compiles).globals()

    def back():
        lua.reenter()

    stacks = record(lambda: lua.main(100, back), 1.0, rate=20_000)
    assert_complete(stacks, 0.97)
    wrong = Counter()
    for stack in stacks:
        chain = [f for f in stack.frames if f.kind == "virtual" or f.name == back.__qualname__]
        if stack.complete and chain:
            steps = [step for step in pairwise(chain) if not is_possible(*step)]
            if steps or chain[0].name not in ("main", "finalize"):
                caller, callee = steps[0] if steps else (chain[0], chain[0])
                wrong[caller.name, caller.line, callee.name, stack.state] += stack.samples
    assert not wrong
    assert set(CALLS) - {"finalize"} <= {f.name for stack in stacks for f in lua_frames(stack)}


BOUND_BY = {
    "jit": "local x = 0 for i = 1, 2e6 do x = (x + i) % 1000 end",
    "interpreter": "jit.off() local x = 0 for i = 1, 1e6 do x = (x + i) % 1000 end",
    "native": "jit.off() local text = ('a'):rep(2000) for _ = 1, 20 do text:find('.-b') end",
    "gc": """
        if not kept then kept = {} for i = 1, 1e5 do kept[i] = {} end end
        for _ = 1, 5 do collectgarbage() end
    """,
}
THEIR_STATES = {"N": "jit", "I": "interpreter", "C": "native", "G": "gc", "J": "compiler"}


@pytest.mark.parametrize("state", BOUND_BY)
def test_the_split_by_state_agrees_with_luajits_own_profiler(state, tmp_path):
    lua = f"""
        local profile, counts = require("jit.profile"), {{}}
        local function work() {BOUND_BY[state]} end
        profile.start("i1", function(_, count, state)
            counts[state] = (counts[state] or 0) + count
        end)
        local till = os.clock() + 0.6
        while os.clock() < till do work() end
        profile.stop()
        local file = io.open("theirs", "w")
        for state, count in pairs(counts) do file:write(state, " ", count, "\\n") end
        file:close()
    """
    source = f"from lupa.luajit21 import LuaRuntime\nLuaRuntime().execute({lua!r})"
    ours = under(profile_program(tmp_path, source).stacks, "work")
    rows = map(str.split, (tmp_path / "theirs").read_text().splitlines())
    theirs = Counter({THEIR_STATES[letter]: int(count) for letter, count in rows})
    assert theirs.total() >= 30
    assert theirs.most_common(1)[0][0] == state
    # Theirs gives all the ticks since its last callback to the state of the latest.
    tolerance = 4.5 * (0.25 / theirs.total() + 0.25 / samples(ours)) ** 0.5
    for each in THEIR_STATES.values():
        share = seconds(in_state(ours, each)) / seconds(ours)
        assert share == pytest.approx(theirs[each] / theirs.total(), abs=tolerance)
    assert seconds(in_state(ours, state)) > 0.85 * seconds(ours)


def test_compiling_traces_is_the_state_compiler():
    lua = runtime(TWO_FUNCTIONS + "function churn() jit.flush() both(100) end").globals()
    stacks = record(lua.churn)
    assert seconds(in_state(stacks, "compiler")) > 0.2 * seconds(stacks)


def test_the_program_sees_the_same_vm_and_the_same_traces(tmp_path):
    lua = f"""
        local events = {{}}
        jit.attach(function(what, number) events[#events + 1] = what .. number end, "trace")
        {TWO_FUNCTIONS}
        both(1e6)
        local keys = {{}}
        for _, each in ipairs({{_G, package.loaded, debug.getregistry()}}) do
            for key in pairs(each) do keys[#keys + 1] = tostring(key) end
        end
        table.sort(keys)
        return table.concat(events, " ") .. " " .. table.concat(keys, " ")
    """
    source = f"from lupa.luajit21 import LuaRuntime\nprint(LuaRuntime().execute({lua!r}))"
    script = write_program(tmp_path, source)
    plain, profiled = python(script, cwd=tmp_path), command("run", "-q", script, cwd=tmp_path)
    assert "stop1" in plain.stdout
    assert (profiled.stdout, profiled.stderr) == (plain.stdout, "")


def test_a_sleeping_thread_shows_its_lua_frames():
    lua = runtime("local function wait(f) f() end function enter(f) wait(f) end").globals()
    with jitprof.Profiler(mode="wall") as profiler:
        lua.enter(lambda: time.sleep(0.3))
    idle = in_state(under(profiler.profile.stacks, "enter"), "idle")
    assert {names(stack, "virtual") for stack in idle} == {("enter", "wait")}


@pytest.mark.parametrize("field", ["vm_state", "trace_base", "traces"])
def test_a_vm_of_another_layout_gets_one_warning_and_no_lua_frames(field, tmp_path):
    source = f"""
        import jitprof
        from jitprof._native import lib
        lib.jp_luajit_layout.{field} += 8
        with jitprof.Profiler() as profiler:
            from lupa.luajit21 import LuaRuntime
            LuaRuntime().execute({TWO_FUNCTIONS + "both(3e6)"!r})
        print(any(f.name == "heavy" for s in profiler.profile.stacks for f in s.frames))
    """
    result = python(write_program(tmp_path, source), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "False\n")
    (warning,) = result.stderr.splitlines()
    assert "lupa.luajit21" in warning
    assert "not laid out as expected" in warning


def test_it_is_followed_from_inside_a_state_that_the_program_has_set(tmp_path):
    source = f"""
        import jitprof
        from lupa.luajit21 import LuaRuntime
        with jitprof.state("loading"), jitprof.Profiler() as profiler:
            LuaRuntime().execute({TWO_FUNCTIONS + "both(3e6)"!r})
        print(*{{s.state for s in profiler.profile.stacks for f in s.frames if f.name == "heavy"}})
    """
    assert run_program(tmp_path, source).strip() == "loading"


def test_luajit_20_gets_one_warning_and_runs_as_ever(tmp_path):
    source = "from lupa.luajit20 import LuaRuntime; print(LuaRuntime().eval('6 * 7'))"
    result = command("run", "-q", "-c", source, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "42\n")
    (warning,) = result.stderr.splitlines()
    assert "only LuaJIT 2.1" in warning


def test_plain_lua_is_left_alone(tmp_path):
    source = """
        import sys
        from lupa.lua54 import LuaRuntime
        assert LuaRuntime().eval("1 + 1") == 2
        assert not any("luajit" in name for name in sys.modules)
    """
    profile_program(tmp_path, source)
