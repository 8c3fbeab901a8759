"""Stacks that are small, foreign, deep, restless or wrongly described."""

import json

import pytest

from jitprof.commands.export import _FORMATS
from jitprof.reports.views.by_name import VIEWS
from support.programs import run_program
from support.stacks import assert_complete, names, samples, under

LIARS = {f"lies_{how}" for how in ("of_rbp", "of_size", "of_no_size", "of_huge_size")}
LIARS.add("lies_by_expression")

# What the handler may use of a thread's stack beyond an empty handler.
HANDLER_BYTES = 512


def calls_among(stack, functions):
    return tuple(name for name in names(stack, "python") if name in functions)


@pytest.mark.parametrize("call", ["tell_lies(None)", "tell_lies_on_a_thread()"])
def test_wrong_unwind_records_and_junk_in_rbp_give_marked_stacks(record, call):
    _, profile = record(f"with profiler(): native.{call}")
    lying = [stack for stack in profile.stacks if stack.frames[-1].name in LIARS]
    assert {stack.frames[-1].name for stack in lying} == LIARS
    whole = [stack for stack in lying if stack.complete]
    assert samples(whole) < 0.01 * samples(lying)  # the first instructions are described rightly
    assert all(stack.frames[-2].name == "tell_lies" for stack in whole)
    for stack in lying:
        # A wrong record may cost the caller, but must not put another in its place.
        caller = stack.frames[-2]
        assert caller.name == "tell_lies" or caller.kind == "unknown", names(stack)
        own = [
            frame.name for frame in stack.frames[:-1] if frame.library == stack.frames[-1].library
        ]
        assert own in ([], ["tell_lies"])
        assert names(stack, "python") == (() if "thread" in call else ("<module>",))


def test_a_nearly_full_alternate_stack_needs_little_more_than_for_an_empty_handler(record):
    (empty, ours), profile = record(f"""
        empty = native.run_nearly_full(1, 14000, 20)
        with profiler():
            ours = native.run_nearly_full(1, empty + {HANDLER_BYTES} + 128, 500)
        tell([empty, ours])
    """)
    assert 512 < empty < ours <= empty + HANDLER_BYTES
    stacks = under(profile.stacks, "stand_still")
    assert_complete(stacks, at_least=1)
    assert under(stacks, "on_alternate_stack") == stacks


def test_stacks_from_makecontext_may_come_and_go(record, mode):
    _, profile = record("with profiler(): native.switch_contexts()")
    inside = under(profile.stacks, "in_context")
    assert samples(inside) > 50
    for stack in inside:
        assert "switch_contexts" not in names(stack)
        assert not stack.complete or names(stack, "python") == ()


def test_greenlets_have_right_or_marked_stacks(record, mode):
    pytest.importorskip("greenlet")
    turns, profile = record("""
        from greenlet import getcurrent, greenlet
        main, turns = getcurrent(), 0
        def pause():
            for _ in range(100): pass
            if turns % 2000 == 0: time.sleep(0.005)
            main.switch()
        def inner_a(): pause()
        def inner_b(): pause()
        def outer_a():
            for _ in range(50): inner_a()
        def outer_b():
            for _ in range(50): list(map(lambda _: inner_b(), [0]))
        def schedule():
            global turns
            pair = greenlet(outer_a), greenlet(outer_b)
            while not pair[1].dead:
                pair[0].switch(), pair[1].switch()
                turns += 1
        with profiler():
            for _ in range(1000): schedule()
        tell(turns)
    """)
    assert turns == 51_000
    chains = [("schedule",), ("outer_a", "inner_a", "pause"), ("outer_b", "inner_b", "pause")]
    functions = {name for chain in chains for name in chain}
    assert samples(under(profile.stacks, "pause")) > 20
    for stack in profile.stacks:
        calls = calls_among(stack, functions)
        if stack.complete:
            assert any(calls == chain[: len(calls)] for chain in chains), names(stack)
        assert not {name[-2:] for name in calls} >= {"_a", "_b"}, names(stack)


@pytest.mark.short
def test_callbacks_generators_and_coroutines_have_no_invented_or_crossed_frames(record):
    _, profile = record("""
        import asyncio
        def leaf(): pass
        def callback(): leaf()
        def call_from_c():
            native.call_back(ctypes.CFUNCTYPE(None)(callback), 2_000_000)

        def catching():
            while True:
                try: yield
                except KeyError: leaf()
        def delegating(): yield from catching()
        # Left open: to close it, CPython runs `catching` with no frame for `delegating`.
        generator = delegating()
        def throw_into():
            for _ in range(200_000):
                next(generator)
                generator.throw(KeyError)

        async def step_a(): await asyncio.sleep(0); leaf()
        async def step_b(): await asyncio.sleep(0); leaf()
        async def task_a():
            for _ in range(15_000): await step_a()
        async def task_b():
            for _ in range(15_000): await step_b()
        async def both(): await asyncio.gather(task_a(), task_b())
        def run_tasks(): asyncio.run(both())

        with profiler():
            call_from_c(), throw_into(), run_tasks()
    """)
    chains = [
        ("<module>", "call_from_c", "callback", "leaf"),
        ("<module>", "throw_into", "delegating", "catching", "leaf"),
        ("<module>", "run_tasks", "task_a", "step_a", "leaf"),
        ("<module>", "run_tasks", "task_b", "step_b", "leaf"),
    ]
    functions = {name for chain in chains for name in chain}
    stacks = [stack for chain in chains[:3] for stack in under(profile.stacks, chain[1])]
    assert_complete(stacks, at_least=0.95)
    for stack in profile.stacks:
        calls = calls_among(stack, functions)
        if stack.complete:
            assert any(calls == chain[: len(calls)] for chain in chains), names(stack)
    assert all(under(stacks, chain[-2]) for chain in chains)


@pytest.mark.short
def test_deep_recursion_keeps_both_ends_marks_the_cut_and_exports(record, tmp_path):
    _, profile = record("""
        sys.setrecursionlimit(6000)
        def descend(depth):
            busy(0.3) if depth == 0 else descend(depth - 1)
        with profiler():
            descend(5000)
    """)
    stacks = under(profile.stacks, "busy")
    assert samples(stacks) > 20
    for stack in stacks:
        assert not stack.complete
        assert "[too deep]" in names(stack)
        assert names(stack, "python")[:2] == ("<module>", "descend")
        assert names(stack, "python")[-2:] == ("descend", "busy")

    calls = [["export", "-f", name, "-o", f"out.{name}"] for name in _FORMATS]
    calls += [["report", "--view", view, *form] for view in VIEWS for form in ([], ["--json"])]
    calls.append(["annotate"])
    source = """
        import json, os, sys
        os.dup2(1, 2)  # an export's notes
        from jitprof.commands import main
        for call in json.loads(sys.argv[1]):
            assert not main([*call, "out.jitprof"]), call
    """
    assert "descend" in run_program(tmp_path, source, json.dumps(calls))
    assert all((tmp_path / f"out.{name}").stat().st_size for name in _FORMATS)
    assert "[too deep]" in (tmp_path / "out.folded").read_text()
