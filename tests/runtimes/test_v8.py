"""JavaScript in mini-racer. V8 starts once in a process, so each test has a process of its own."""

import json
import os
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

import jitprof
from support.programs import profile_program, python, run_program, write_program
from support.stacks import assert_complete, assert_share, names, samples, under

pytest.importorskip("py_mini_racer")

GUEST = """\
function add(a, b) { return (a + b) | 0 }
function heavy(n) {
    let sum = 0;
    for (let i = 0; i < n; i++) sum = add(sum, i, "one too many");
    return sum;
}
function light(n) {
    const cell = {sum: 0, boxed: []};
    for (let i = 0; i < n; i++) { cell.sum = add(cell.sum, i); cell.boxed[i & 7] = cell }
    return cell.sum;
}
function repeat(guest) { for (let i = 0; i < 20; i++) guest(5000) }
"""

# Each call goes on until it has had its time, so the truth comes from the CPU clock of V8's thread.
THREE_TO_ONE = """
import json, os, time
import py_mini_racer

py_mini_racer.init_mini_racer(flags={flags!r})
racer = py_mini_racer.MiniRacer()
racer.eval({guest!r})

def clocks():
    threads = map(int, os.listdir("/proc/self/task"))
    return {{thread: time.clock_gettime(~thread << 3 | 6) for thread in threads}}

spent = {{"heavy": {{}}, "light": {{}}}}
for name, milliseconds in [("heavy", 60), ("light", 20)] * 1000:
    before = clocks()
    racer.eval(f"for (const t = Date.now() + {{milliseconds}}; Date.now() < t;) repeat({{name}})")
    for thread, now in clocks().items():
        spent[name][thread] = spent[name].get(thread, 0) + now - before.get(thread, 0)
    if name == "light" and max(spent["heavy"].values()) > 0.5:
        break
racer.close()
with open("spent.json", "w") as file:
    json.dump(spent, file)
"""

TIERS = {
    "Ignition": ["--no-sparkplug", "--no-maglev", "--no-turbofan"],
    "Sparkplug": ["--no-maglev", "--no-turbofan"],
    "Maglev": ["--no-turbofan"],
    "all": [],
}
CALLS = {
    ("repeat", "heavy"),
    ("repeat", "light"),
    ("heavy", "add"),
    ("light", "add"),
    ("(anonymous)", "repeat"),
}


@pytest.mark.parametrize("tier", TIERS)
def test_two_functions_get_their_names_and_shares_in_every_tier(tmp_path, tier):
    flags = ["--single-threaded", "--no-turbo-inlining", "--no-maglev-inlining", *TIERS[tier]]
    source = THREE_TO_ONE.format(flags=flags, guest=GUEST)
    profile = profile_program(tmp_path, source, "-r", 4000)
    heavy, light = under(profile.stacks, "heavy"), under(profile.stacks, "light")
    [thread] = {stack.thread_id for stack in heavy + light}
    assert thread != heavy[0].pid

    spent = json.loads((tmp_path / "spent.json").read_text())
    truth = {name: clocks[str(thread)] for name, clocks in spent.items()}
    assert_share(heavy, heavy + light, truth["heavy"] / sum(truth.values()))
    engine = [stack for stack in profile.stacks if stack.thread_id == thread]
    assert_complete(engine, 0.99)
    for stack in under(engine, "repeat") + under(engine, "add") + heavy + light:
        chain = names(stack, "jit")
        if stack.complete:
            assert chain[0] == "(anonymous)"
            assert set(pairwise(chain)) <= CALLS, [frame.name for frame in stack.frames]

    functions = [each for each in profile.functions if each.name in ("heavy", "light")]
    assert [(each.name, each.first_line) for each in functions] == [("heavy", 2), ("light", 7)]
    interpreted = samples(stack for stack in heavy if stack.state == "interpreter") / samples(heavy)
    assert interpreted > 0.9 if tier == "Ignition" else interpreted < 0.3
    callers = under(heavy, "add")
    lines = {frame.line for stack in callers for frame in stack.frames if frame.name == "heavy"}
    assert lines - {None} == (set() if tier in ("Ignition", "Sparkplug") else {4})


TANGLE = """
function leaf(a, b) { return a + b }
function thrower(i) { if (i & 1) throw i; return leaf(i, 1) }
function catcher(i) { try { return thrower(i) } catch (error) { return error } }
function target(a, b, c) { return leaf(a, c) }
const bound = target.bind(null, 1, 2);
function binder(i) { return bound(i, i) }
function applied(...all) { return leaf(all[0], all.length) }
function applier(i) { return applied.apply(null, [i, 2, 3, 4]) + applied(...[i, 1]) }
function Made(i) { this.cells = [i, {}, new Array(2000)] }
function maker(i) { return new Made(i).cells.map(function mapped() { return leaf(1, 2) }).join() }
function* counter(i) { yield leaf(i, 1); yield i }
function drainer(i) { for (const each of counter(i)) i += each; return i }
let serial = 0;
function spoiler() {
    const fickle = eval(`(function fickle(o) { return leaf(o.x, ${serial++}) })`);
    %PrepareFunctionForOptimization(fickle);
    fickle({x: 1});
    OPTIMIZE;
    fickle({x: 1});
    fickle({y: 1, x: 0.5});
}
function round() {
    for (let i = 0; i < 300; i++) {
        binder(i), applier(i), drainer(i);
        if (i % 8 < 2) catcher(i), maker(i);
    }
    spoiler();
}
function main() { for (const end = Date.now() + 50; Date.now() < end;) round() }
"""
CALLEES = {
    "(anonymous)": "main",
    "main": "round",
    "round": "binder applier drainer catcher maker spoiler",
    "binder": "target",
    "applier": "applied",
    "drainer": "counter",
    "catcher": "thrower",
    "maker": "Made mapped",
    "spoiler": "(anonymous) fickle",
} | dict.fromkeys(["target", "applied", "counter", "thrower", "mapped", "fickle"], "leaf")
# These show the loss of the innermost function, which leaves a chain of true calls.
USERS_OF_BUILTINS = {
    "Builtin:CallBoundFunction": "binder",
    "Builtin:CallWithSpread": "applier",
    "Builtin:ArrayMap": "maker",
    "Builtin:GeneratorPrototypeNext": "drainer",
    "BytecodeHandler:Throw": "thrower",
}
OPTIMIZE = {
    "Maglev": "%OptimizeMaglevOnNextCall(fickle)",
    "all": "%OptimizeFunctionOnNextCall(fickle)",
}


def profile_main(folder, guest, flags, seconds):
    source = f"""
import time, py_mini_racer

py_mini_racer.init_mini_racer(flags={["--single-threaded", "--allow-natives-syntax", *flags]!r})
with py_mini_racer.MiniRacer() as racer:
    racer.eval({guest!r})
    until = time.process_time() + {seconds}
    while time.process_time() < until:
        racer.eval("main()")
"""
    return profile_program(folder, source, "-r", 20000).stacks


@pytest.mark.parametrize("tier", TIERS)
def test_no_complete_stack_is_wrong_amid_throws_bound_calls_and_deoptimization(tmp_path, tier):
    guest = TANGLE.replace("OPTIMIZE", OPTIMIZE.get(tier, ""))
    flags = ["--no-turbo-inlining", "--no-maglev-inlining", *TIERS[tier]]
    stacks = profile_main(tmp_path, guest, flags, seconds=0.4)
    ours = {"leaf", "Made", *CALLEES} - {"(anonymous)"}  # mini-racer has JavaScript of its own
    stacks = [stack for stack in stacks if ours.intersection(names(stack, "jit"))]
    assert_complete(stacks, 0.9)
    for stack in filter(lambda stack: stack.complete, stacks):
        chain = []
        for frame in stack.frames:
            assert not frame.name.startswith("Builtin:DeoptimizationEntry")
            if frame.name in USERS_OF_BUILTINS and "round" in chain:
                assert chain[-1] == USERS_OF_BUILTINS[frame.name], (chain, frame.name)
            elif frame.kind == "jit" and not frame.plumbing:
                chain.append(frame.name)
        assert chain[0] == "(anonymous)"
        assert all(callee in CALLEES[caller].split() for caller, callee in pairwise(chain)), chain


INLINING = """function above(a) { return Math.imul(a, a) % 1009 }
function caller(sum) {
    function inside(a) {
        return Math.imul(a, a + 2) % 1021 }
    for (let i = 0; i < 1e4; i++) sum = (above(sum + i) + below(sum) + far(i) + inside(i)) % 1019;
    return sum;
}
function below(a) { return Math.imul(a, a + 1) % 1013 }
// Its body is on line 3 of another script.
(0, eval)("function far(a) {\\n\\n return Math.imul(a, a + 3) % 1031 }");
function main() { for (let i = 0; i < 100; i++) caller(i) }
%NeverOptimizeFunction(main);
"""


@pytest.mark.parametrize(("flags", "known"), [([], {5, None}), (["--no-sparkplug"], {None})])
def test_a_function_never_shows_on_the_lines_of_its_inlined_callees(tmp_path, flags, known):
    stacks = profile_main(tmp_path, INLINING, flags, seconds=0.2)
    lines = Counter()
    for stack in stacks:
        lines.update({each.line: stack.samples for each in stack.frames if each.name == "caller"})
    assert known <= lines.keys() <= {2, 3, 5, 6, None}
    assert lines[3] < lines.total() / 100  # it makes a closure there, once in 10,000 iterations


def test_fresh_code_is_named_at_once_and_collecting_and_compiling_are_told_apart(tmp_path):
    source = """
    import time
    from py_mini_racer import MiniRacer

    CHURN = '''function churn(round) {
        for (let i = 0; i < 50; i++) {
            const name = `fresh_${round}_${i}`;
            eval(`(function ${name}() {
                for (const kept = []; kept.length < 9000;) kept.push([]);
            })`)();
        }
    }'''
    until = time.process_time() + 0.8
    while time.process_time() < until:
        with MiniRacer() as racer:
            racer.eval(CHURN)
            for round in range(5):
                racer.eval(f"churn({round})")
    """
    stacks = profile_program(tmp_path, source, "-r", 4000).stacks
    builtins = [stack for stack in stacks if any("Builtin:" in each.name for each in stack.frames)]
    assert_complete(builtins, 0.98)
    assert not any(name.startswith("Builtin:") for stack in stacks for name in names(stack))
    assert len({name for stack in stacks for name in names(stack) if "fresh_" in name}) > 50
    assert {"gc", "compiler"} <= {stack.state for stack in under(stacks, "churn")}


def test_a_later_profiler_knows_earlier_code_and_nothing_is_left_behind(tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    source = f"""
import os, signal, jitprof

with jitprof.Profiler():
    import py_mini_racer
py_mini_racer.init_mini_racer(flags=["--expose-gc"])
racer = py_mini_racer.MiniRacer()
racer.eval({GUEST!r} + "gc(); for (let i = 0; i < 50; i++) repeat(heavy)")
with jitprof.Profiler("out.jitprof"):
    racer.eval("for (const end = Date.now() + 300; Date.now() < end;) heavy(1e6)")
print(os.getpid(), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    result = python(write_program(tmp_path, source), cwd=tmp_path, env={"TMPDIR": str(temporary)})
    assert result.stderr == ""
    assert under(jitprof.load(tmp_path / "out.jitprof").stacks, "heavy")
    assert sorted(os.listdir(tmp_path)) == ["out.jitprof", "program.py", "temporary"]
    assert not any(temporary.iterdir())
    assert not Path(f"/tmp/perf-{int(result.stdout)}.map").exists()


def test_what_has_been_read_of_the_jitdump_is_freed_also_after_the_stop(tmp_path):
    source = """
    import os, time, jitprof
    from pathlib import Path

    def write_and_measure():
        [dump] = [x for x in Path("/proc/self/fd").iterdir() if "jit-" in str(x.resolve())]
        wanted = dump.stat().st_size + 4e6
        while dump.stat().st_size < wanted:
            racer.eval("for (let i = 0; i < 500; i++) eval(`(function f${serial++}() {})`)()")
        deadline = time.monotonic() + 30
        while dump.stat().st_blocks * 512 > 1e6 and time.monotonic() < deadline:
            time.sleep(0.02)
        print(dump.stat().st_blocks * 512)

    with jitprof.Profiler():
        from py_mini_racer import MiniRacer
        racer = MiniRacer()
        racer.eval("var serial = 0")
        write_and_measure()
    racer.eval("function between() { for (let i = 0; i < 3e8; i++); }; between()")
    write_and_measure()
    with jitprof.Profiler("out.jitprof", mode="wall"):
        racer.eval("between()")
    racer.close()
    threads = [(x / "comm").read_text() for x in Path("/proc/self/task").iterdir()]
    assert "jitprof jitdump\\n" not in threads
    """
    during, after = map(int, run_program(tmp_path, source).split())
    assert max(during, after) <= 1e6
    stacks = jitprof.load(tmp_path / "out.jitprof").stacks
    assert under(stacks, "between")
    assert not any(stack.thread_name.startswith("jitprof") for stack in stacks)


def test_a_program_that_asks_for_a_jitdump_itself_keeps_it(tmp_path):
    source = """
    import os, jitprof, py_mini_racer
    with jitprof.Profiler():
        py_mini_racer.init_mini_racer(flags=["--perf_prof"])
        py_mini_racer.MiniRacer().close()
    print(os.path.exists(f"jit-{os.getpid()}.dump"))
    """
    assert run_program(tmp_path, source) == "True\n"


@pytest.mark.parametrize(
    ("before", "during", "advice"),
    [
        ("MiniRacer().close()", "pass", "jitprof run"),
        ("", "init_mini_racer(flags=['--jitless'])", "jitless"),
    ],
)
def test_where_v8_cannot_be_followed_the_program_runs_and_is_told_once(
    tmp_path, before, during, advice
):
    source = f"""
    import jitprof
    from py_mini_racer import MiniRacer, init_mini_racer
    {before}
    with jitprof.Profiler():
        {during}
    with jitprof.Profiler(), MiniRacer() as racer:
        print(racer.eval("6 * 7"))
    """
    result = python(write_program(tmp_path, source), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "42\n")
    [line] = result.stderr.splitlines()
    assert advice in line
