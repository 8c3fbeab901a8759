"""WebAssembly that a program runs with wasmtime."""

import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import jitprof
from jitprof.authoring import registry
from jitprof.binary.elf import Elf
from jitprof.runtimes.wasmtime import images
from jitprof.runtimes.wasmtime import names as naming
from jitprof.runtimes.wasmtime.address_map import rows as address_rows
from support.programs import command, profile_program, run_program
from support.stacks import assert_complete, assert_share, names, samples, under

wasmtime = pytest.importorskip("wasmtime")
pytestmark = pytest.mark.filterwarnings("error")

FIXTURES = Path(__file__).parents[1] / "fixtures"
RATE = 5000
ITERATIONS = 500_000
CALL = ("Func.__call__", "wasmtime_func_call")
LOOP = """(param $n i32) (local $x i64)
    (loop $again
      (local.set $x (i64.div_u (i64.add (local.get $x) (i64.const 0x7654321076543210))
                               (i64.extend_i32_u (i32.or (local.get $n) (i32.const 0x40000000)))))
      (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))"""


def looping(name):
    return f'(module (func $"{name}" (export "run") {LOOP}))'


def exports_of(module, store, *imports):
    return wasmtime.Instance(store, module, imports).exports(store)


def loaded(text):
    """A store, and the exports of a module whose `Module` has gone."""
    store = wasmtime.Store()
    return store, exports_of(wasmtime.Module(store.engine, text), store)


def repeat(function, *arguments, seconds=0.06):
    """Returns the CPU time that it took."""
    start = time.thread_time()
    while time.thread_time() - start < seconds:
        function(*arguments)
    return time.thread_time() - start


@contextmanager
def sampled(rate=RATE):
    """Gives a list that ends up with the stacks under `repeat`."""
    stacks = []
    with jitprof.Profiler(rate=rate) as profiler:
        yield stacks
    stacks += under(profiler.profile.stacks, "repeat")


def guest_calls(stacks):
    return {calls for stack in stacks if (calls := names(stack, "jit"))}


@pytest.fixture
def regions(monkeypatch):
    """The regions that the adapter registers, by name."""
    made = {}

    def add_region(address, size, label, *arguments, **options):
        made[label.name] = registry.add_region(address, size, label, *arguments, **options)
        return made[label.name]

    monkeypatch.setattr(images, "add_region", add_region)
    return made


def is_open(region):
    return "closed" not in repr(region)


PAIR = f"""(module
  (func $heavy {LOOP}) (func $light {LOOP})
  (func $driver (export "driver") (param $is_heavy i32) (param $n i32)
    (if (local.get $is_heavy)
      (then (call $heavy (local.get $n))) (else (call $light (local.get $n))))))"""


@pytest.fixture(scope="module")
def pair_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wasm")
    source = f"""
        import time
        import wasmtime

        store = wasmtime.Store()
        instance = wasmtime.Instance(store, wasmtime.Module(store.engine, {PAIR!r}), [])
        driver = instance.exports(store)["driver"]
        spent = [0, 0]
        while sum(spent) < 0.5:
            for is_heavy, iterations in enumerate([3_000_000, 9_000_000]):
                start = time.thread_time()
                driver(store, is_heavy, iterations)
                spent[is_heavy] += time.thread_time() - start
        with open("share", "w") as file:
            print(spent[1] / sum(spent), file=file)
    """
    return folder, profile_program(folder, source, "--rate", 2000)


@pytest.mark.short
def test_two_functions_have_their_names_and_shares(pair_run):
    folder, profile = pair_run
    stacks = under(profile.stacks, "driver")
    assert_complete(stacks)
    assert guest_calls(stacks) - {("driver",)} == {("driver", "heavy"), ("driver", "light")}
    assert {names(stack, "python") for stack in stacks} == {("<module>", *CALL)}
    assert {stack.state for stack in under(stacks, "heavy")} == {"jit"}
    assert_share(under(stacks, "heavy"), stacks, float((folder / "share").read_text()))


def test_annotate_lists_the_machine_code(pair_run):
    folder, _ = pair_run
    result = command("annotate", "out.jitprof", "heavy", "--asm", cwd=folder)
    assert (result.returncode, result.stderr) == (0, "")
    assert " div " in result.stdout


def test_a_name_comes_from_the_name_section_or_else_an_export_or_else_the_index():
    long = "generic<" + "parameter, " * 20
    unspaced = long.replace(" ", "")
    functions = {
        '$named (export "other")': "named",
        '(export "exported") (export "alias")': "exported",
        "": "shapes[3]",
        "$_ZN6shapes6Circle4areaEd": "shapes::Circle::area",
        "$_RNvCs1234_7mycrate4work": "mycrate::work",
        '$"größe von x?"': "größe von x?",
        f'$"{long}a>"': f"{long}a>",
        f'$"{unspaced}b>"': f"{unspaced}b>",
    }
    bodies = "".join(f"(func {each} {LOOP})" for each in functions)
    calls = "".join(f"(call {index + 1} (local.get 0))" for index in range(len(functions)))
    text = f"""(module $shapes (import "host" "unused" (func))
        {bodies} (func (export "all") (param i32) {calls}))"""
    store = wasmtime.Store()
    unused = wasmtime.Func(store, wasmtime.FuncType([], []), print)
    with sampled() as stacks:
        run = exports_of(wasmtime.Module(store.engine, text), store, unused)["all"]
        repeat(run, store, ITERATIONS)
    assert guest_calls(stacks) - {("all",)} == {("all", name) for name in functions.values()}


def test_a_description_in_another_layout_costs_only_the_export_names(monkeypatch, regions, capfd):
    monkeypatch.setattr(naming.Names, "_info", b"\x07" * 64)
    monkeypatch.setattr("jitprof.errors._already_warned", set())
    with jitprof.Profiler():
        regions.clear()
        loaded('(module (func (export "one")) (func (export "two")) (func $three))')
    assert {"module[0]", "module[1]", "three"} <= regions.keys()
    assert len(capfd.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize("when", ["before", "during"])
@pytest.mark.parametrize("way", ["from_file", "deserialize", "deserialize_file"])
def test_a_module_is_found_however_it_is_loaded(tmp_path, way, when):
    store, path = wasmtime.Store(), tmp_path / "module"
    text = f'(module (func (export "{way}") {LOOP}))'
    compiled = wasmtime.Module(store.engine, text).serialize()
    path.write_bytes(text.encode() if way == "from_file" else compiled)

    def load():
        source = compiled if way == "deserialize" else str(path)
        return exports_of(getattr(wasmtime.Module, way)(store.engine, source), store)[way]

    run = load() if when == "before" else None
    with sampled() as stacks:
        repeat(run or load(), store, ITERATIONS)
    assert guest_calls(stacks) == {(way,)}


def test_code_that_only_a_store_held_before_jitprof_was_imported_is_found(tmp_path):
    source = f"""
        import wasmtime

        store = wasmtime.Store()
        module = wasmtime.Module(store.engine, {looping("early")!r})
        run = wasmtime.Instance(store, module, []).exports(store)["run"]
        del module

        import time
        import jitprof

        with jitprof.Profiler() as profiler:
            end = time.thread_time() + 0.1
            while time.thread_time() < end:
                run(store, {ITERATIONS})
        print(*(each.name for each in profiler.profile.functions if each.kind == "jit"))
    """
    assert "early" in run_program(tmp_path, source).split()


def test_a_component_is_followed_until_its_store_is_closed(regions):
    component = pytest.importorskip("wasmtime.component")
    text = f"""(component
      (core module $core (func $"inner loop" {LOOP})
        (func (export "run") (param i32) (call 0 (local.get 0))))
      (core instance $instance (instantiate $core))
      (func (export "run") (param "n" u32) (canon lift (core func $instance "run"))))"""
    store = wasmtime.Store()
    with sampled() as stacks:
        with (
            component.Component(store.engine, text) as made,
            component.Linker(store.engine) as link,
        ):
            run = link.instantiate(store, made).get_func(store, "run")
        repeat(run, store, ITERATIONS)
        store.close()
        assert not is_open(regions["inner loop"])
    assert_complete(stacks)
    assert guest_calls(stacks) - {("module0[1]",)} == {("module0[1]", "inner loop")}


def test_a_host_call_and_its_call_back_make_one_stack():
    text = f"""(module (import "host" "call" (func $host))
      (func $inner (export "inner") {LOOP}) (func $outer (export "outer") (call $host)))"""

    def host(caller):
        caller["inner"](caller, ITERATIONS)

    store = wasmtime.Store()
    function = wasmtime.Func(store, wasmtime.FuncType([], []), host, access_caller=True)
    with sampled() as stacks:
        repeat(exports_of(wasmtime.Module(store.engine, text), store, function)["outer"], store)
    assert_complete(stacks, 0.99)
    chains = {names(stack, "python", "jit")[-9:] for stack in under(stacks, "inner")}
    assert chains == {("repeat", *CALL, "outer", "trampoline", host.__qualname__, *CALL, "inner")}


def test_a_libcall_stands_under_the_function_that_made_it():
    text = """(module (memory 1)
      (func $grow (export "grow") (param $n i32)
        (loop $again (drop (memory.grow (i32.const 0)))
          (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))))"""
    with sampled() as stacks:
        store, exports = loaded(text)
        repeat(exports["grow"], store, 100_000, seconds=0.1)
    assert_complete(stacks, 0.99)
    inside = [stack for stack in stacks if "libcalls" in " ".join(names(stack, "native"))]
    assert samples(inside) > samples(stacks) / 2
    assert {names(stack, "jit") for stack in inside if stack.complete} == {("grow",)}


WIDE = "(param" + " i64" * 12 + ")"
WIDE_ARGUMENTS = "(i64.const 1)" * 12
SHAPES = f"""(module (memory 1)
  (func $leaf (param i32) (result i32) (i32.add (local.get 0) (i32.const 1)))
  (func $wide {WIDE} (result i32) (call $leaf (i32.wrap_i64 (local.get 11))))
  (func $calls_wide (result i32) (call $leaf (call $wide {WIDE_ARGUMENTS})))
  (func $switch (param i32) (result i32)
    (block (block (block (br_table 0 1 2 1 0 2 (local.get 0)))
      (return (call $leaf (i32.const 1)))) (return (i32.const 2)))
    (i32.const 3))
  (func $tail (result i32) (return_call $leaf (i32.const 1)))
  (func $shrinks {WIDE} (result i32) (return_call $leaf (i32.const 1)))
  (func $grows (result i32) (return_call $wide {WIDE_ARGUMENTS}))
  (func $all (export "all") (param $n i32)
    (loop $again
      (drop (call $calls_wide)) (drop (call $switch (i32.and (local.get $n) (i32.const 3))))
      (drop (call $tail)) (drop (call $shrinks {WIDE_ARGUMENTS})) (drop (call $grows))
      (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))))"""


def test_prologues_jump_tables_stack_arguments_and_tail_calls_give_no_wrong_stack():
    with sampled(10_000) as stacks:
        store, exports = loaded(SHAPES)
        repeat(exports["all"], store, ITERATIONS, seconds=0.4)
    callees = ["calls_wide", "calls_wide wide", "calls_wide wide leaf", "calls_wide leaf", "switch"]
    callees += ["switch leaf", "tail", "leaf", "shrinks", "grows", "wide", "wide leaf", ""]
    complete = [stack for stack in stacks if stack.complete]
    assert guest_calls(complete) <= {("all", *each.split()) for each in callees}
    assert_complete(stacks, 0.85)


def test_lines_and_inlined_calls_come_from_the_modules_dwarf():
    store = wasmtime.Store()
    with sampled() as stacks:
        module = wasmtime.Module.from_file(store.engine, FIXTURES / "lines.wasm")
        repeat(exports_of(module, store)["driver"], store, 1_000_003, ITERATIONS, seconds=0.2)

    def at(*places):
        return [
            stack
            for stack in stacks
            if tuple((each.name, each.line) for each in stack.frames if each.file == "./lines.c")
            == places
        ]

    heavy, light = at(("driver", 17), ("heavy", 12), ("step", 7)), at(("driver", 19))
    assert samples(heavy) > samples(light) > 0
    loop_ends = at(("driver", 17), ("heavy", 11)) + at(("driver", 18))
    assert samples(heavy + light + loop_ends) > 0.9 * samples(under(stacks, "driver"))
    frames = {each for stack in stacks for each in stack.frames if each.kind == "jit"}
    places = {(each.name, each.first_line, each.inlined) for each in frames if not each.plumbing}
    assert places == {("driver", 16, False), ("heavy", 10, False), ("step", 6, True)}


def test_the_address_map_agrees_with_where_wasmtime_says_a_trap_was():
    body = "(i32.store (i32.const 0) (i32.const 1)) (drop (i32.load (i32.const 4))) unreachable"
    functions = "".join(f'(func (export "{index}") {body})' for index in range(200))
    store = wasmtime.Store()
    module = wasmtime.Module(store.engine, f"(module (memory 1) {functions})")
    exports, image = exports_of(module, store), Elf(bytes(module.serialize()))
    rows = list(address_rows(image.contents(image.section(".wasmtime.addrmap"))))
    for index, symbol in enumerate(image.symbols()[1:201]):
        with pytest.raises(wasmtime.Trap) as caught:
            exports[str(index)](store)
        origins = [origin for at, origin in rows if 0 <= at - symbol.value < symbol.size and origin]
        assert origins[-1] == caught.value.frames[0].module_offset


def test_the_generated_code_is_the_same_under_the_profiler():
    def compiled():
        return wasmtime.Module.from_file(wasmtime.Engine(), FIXTURES / "lines.wasm").serialize()

    plain = compiled()
    with jitprof.Profiler():
        assert compiled() == plain


def hold_in_store(engine, module):
    store = wasmtime.Store(engine)
    wasmtime.Instance(store, module, [])
    return store


def hold_in_trap(engine, module):
    with wasmtime.Store(engine) as store, pytest.raises(wasmtime.Trap) as caught:
        exports_of(module, store)["fail"](store)
    return caught.value


def hold_in_instance_pre(engine, module):
    return wasmtime.Linker(engine).instantiate_pre(module)


@pytest.mark.parametrize("hold", [hold_in_store, hold_in_trap, hold_in_instance_pre])
def test_code_is_registered_for_just_as_long_as_something_holds_it(regions, hold):
    engine = wasmtime.Engine()
    with jitprof.Profiler():
        with wasmtime.Module(engine, '(module (func $held (export "fail") unreachable))') as module:
            holder = hold(engine, module)
        assert is_open(regions["held"])
        holder.close()
        assert not is_open(regions["held"])


def test_code_freed_while_nothing_samples_is_forgotten_at_the_next_start(regions):
    with jitprof.Profiler():
        store, _ = loaded(looping("idle"))
    store.close()
    with jitprof.Profiler():
        assert not is_open(regions["idle"])


def test_a_deferred_check_is_made_before_the_next_module(regions, monkeypatch):
    monkeypatch.setattr(images, "_FEW_IMAGES", 0)
    monkeypatch.setattr(images, "_BURST_SECONDS", float("-inf"))
    with jitprof.Profiler():
        store, _ = loaded(looping("late"))
        store.close()
        assert is_open(regions["late"])
        loaded(looping("next"))
        assert not is_open(regions["late"])


def test_a_reused_address_takes_the_name_alive_at_sample_time(regions):
    def use_one():
        run_and_drop("one")

    def use_two():
        run_and_drop("two")

    def run_and_drop(name):
        store, exports = loaded(looping(name))
        addresses[name].add(repr(regions[name]).split()[3])
        exports["run"](store, 4 * ITERATIONS)
        store.close()

    addresses = {"one": set(), "two": set()}
    with sampled() as stacks:
        for _ in range(10):
            repeat(lambda: (use_one(), use_two()), seconds=0.001)
    assert addresses["one"] & addresses["two"], "no address was reused"
    assert guest_calls(under(stacks, use_one.__qualname__)) == {("one",)}
    assert guest_calls(under(stacks, use_two.__qualname__)) == {("two",)}


def test_threads_that_load_and_drop_modules_each_keep_their_names(capfd):
    def churn(name):
        store, exports = loaded(looping(name))
        exports["run"](store, ITERATIONS)

    threads = [
        threading.Thread(target=repeat, args=(churn, name), kwargs={"seconds": 0.15}, name=name)
        for name in ("one", "two", "six")
    ]
    with sampled() as stacks:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    found = {(stack.thread_name, *names(stack, "jit")) for stack in stacks if names(stack, "jit")}
    assert found == {(thread.name, thread.name) for thread in threads}
    assert capfd.readouterr().err == ""


def test_a_dump_shows_a_forked_child_that_sleeps_in_a_host_call(tmp_path):
    text = """(module (import "host" "call" (func $host))
      (func $waiter (export "run") (call $host)))"""
    source = f"""
        import os, subprocess, sys
        import jitprof, wasmtime

        def dump():
            subprocess.run([sys.executable, "-m", "jitprof", "dump", str(os.getpid())], check=True)

        jitprof.listen()
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        jitprof.listen()
        store = wasmtime.Store()
        host = wasmtime.Func(store, wasmtime.FuncType([], []), dump)
        instance = wasmtime.Instance(store, wasmtime.Module(store.engine, {text!r}), [host])
        instance.exports(store)["run"](store)
    """
    output = run_program(tmp_path, source)
    assert "waiter" in output
    assert "<module>" in output


def test_traps_still_raise_at_ten_kilohertz(tmp_path):
    text = """(module (memory 1)
      (func $deep (export "STACK_OVERFLOW") (call $deep))
      (func (export "MEMORY_OUT_OF_BOUNDS") (i32.store (i32.const 70000) (i32.const 1)))
      (func (export "INTEGER_DIVISION_BY_ZERO")
        (i32.store (i32.const 0) (i32.div_u (i32.const 1) (i32.load (i32.const 0)))))
      (func (export "UNREACHABLE") unreachable))"""
    source = f"""
        import time
        import wasmtime

        store = wasmtime.Store()
        instance = wasmtime.Instance(store, wasmtime.Module(store.engine, {text!r}), [])
        for code, function in instance.exports(store).items():
            end = time.thread_time() + 0.15
            while time.thread_time() < end:
                try:
                    function(store)
                except wasmtime.Trap as trap:
                    assert trap.trap_code.name == code
                else:
                    raise SystemExit("no trap")
    """
    profile = profile_program(tmp_path, source, "--rate", 10_000)
    assert under(profile.stacks, "deep")
    for stack in profile.stacks:
        if stack.complete and names(stack, "jit"):
            assert names(stack, "python") == ("<module>", *CALL)


@pytest.mark.parametrize(
    "setting", ["debug_info = True", "profiler = 'perfmap'", "profiler = 'jitdump'"]
)
def test_wasmtimes_own_announcements_change_nothing(tmp_path, setting):
    source = f"""
        import os, pathlib, time
        import wasmtime

        config = wasmtime.Config()
        config.{setting}
        engine = wasmtime.Engine(config)
        for name in ["one", "two"]:
            with wasmtime.Store(engine) as store:
                with wasmtime.Module(engine, {looping("NAME")!r}.replace("NAME", name)) as module:
                    run = wasmtime.Instance(store, module, []).exports(store)["run"]
                end = time.thread_time() + 0.2
                while time.thread_time() < end:
                    run(store, {10 * ITERATIONS})
        pathlib.Path(f"/tmp/perf-{{os.getpid()}}.map").unlink(missing_ok=True)
    """
    stacks = [each for each in profile_program(tmp_path, source).stacks if names(each, "jit")]
    assert_complete(stacks, 0.99)
    assert guest_calls(stacks) == {("one",), ("two",)}
