"""Virtual functions in Python: zones, decorators and names."""

import asyncio
import contextlib
import inspect
import types

import pytest

import jitprof
from jitprof import virtual_function
from support.executable import profile_of
from support.stacks import assert_complete, assert_share, names, under
from support.work import count_to

pytestmark = [pytest.mark.short, pytest.mark.portable]

ZONE, OTHER = virtual_function("zone", "guest.lang", 7), virtual_function("other")


def here():
    """The calls from the test's own frame down to the caller's."""
    frames = [frame for frame in jitprof.dump_stack() if not frame.plumbing]
    calls = [frame.name.rpartition(".")[2] for frame in frames if frame.kind != "native"]
    start = max(index for index, name in enumerate(calls) if name.startswith("test_"))
    machinery = {"run", "run_until_complete", "run_forever", "_run_once", "_run"}
    return " ".join(name for name in calls[start + 1 : -1] if name not in machinery)


def test_zones_get_their_shares_of_a_profile():
    def both(count):
        with ZONE:
            count_to(3 * count)
        count_to(count)

    stacks = under(profile_of(both, 0.3, count=300_000), "count_to")
    assert_complete(stacks)
    assert_share(under(stacks, "zone"), stacks, 0.75)
    assert {names(stack)[-2:] for stack in under(stacks, "zone")} >= {("zone", "count_to")}
    (zone,) = {frame for stack in stacks for frame in stack.frames if frame.name == "zone"}
    assert (zone.kind, zone.file, zone.first_line) == ("virtual", "guest.lang", 7)


def test_zones_nest_under_their_frame_and_end_with_their_block():
    def inner():
        with ZONE:
            return here()

    with ZONE, OTHER, ZONE:
        assert inner() == "zone other zone inner zone"
    with contextlib.suppress(KeyError), OTHER:
        raise KeyError
    assert here() == ""


def test_a_zone_entered_by_an_agent_belongs_to_the_with_statement():
    @contextlib.contextmanager
    def timed():
        with OTHER:
            yield

    with contextlib.ExitStack() as stack, timed():
        stack.enter_context(ZONE)
        assert here() == "other zone"
    assert here() == ""


def test_a_suspended_generator_leaks_no_frame():
    @ZONE
    def numbers():
        with OTHER:
            received = yield here()
            yield received, here()
        return "done"

    generator = numbers()
    assert inspect.isgeneratorfunction(numbers)
    assert (here(), next(generator), here()) == ("", "zone numbers other", "")
    assert generator.send(5) == (5, "zone numbers other")
    with pytest.raises(StopIteration, match="done"):
        next(generator)


def test_a_zone_follows_its_own_task_across_awaits():
    seen = set()

    async def look(task):
        for _ in range(3):
            await asyncio.sleep(0)
            seen.add((task, here()))

    @ZONE
    async def decorated():
        await look(1)

    async def in_block():
        with OTHER:
            await look(2)

    async def all_three():
        await asyncio.gather(decorated(), in_block(), look(3))

    asyncio.run(all_three())
    assert seen == {(1, "zone decorated look"), (2, "in_block other look"), (3, "look")}


def test_a_decorated_async_generator_still_sends_throws_and_closes():
    events = []

    @ZONE
    async def echo():
        try:
            events.append((yield here()))
            yield
        except KeyError:
            yield "caught"
        finally:
            events.append("closed")

    async def drive():
        generator = echo()
        events.append((await generator.asend(None), here()))
        await generator.asend("sent")
        events.append(await generator.athrow(KeyError()))
        await generator.aclose()

    asyncio.run(drive())
    assert events == [("drive zone echo", "drive"), "sent", "caught", "closed"]


def test_a_decorated_function_keeps_its_name_and_arguments():
    @ZONE
    def add(a, b=2):
        """Adds."""
        return a + b, here()

    assert (add(1, b=5), add.__name__, add.__doc__) == ((6, "zone add"), "add", "Adds.")


def test_an_async_generator_left_open_is_closed_once(caplog):
    closed, kept = [], []

    @ZONE
    async def numbers():
        try:
            yield 1
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def leave_open():
        kept.append(numbers())
        await anext(kept[0])

    asyncio.run(leave_open())
    assert (closed, caplog.text) == ([True], "")


def test_the_decorator_takes_every_kind_of_function_but_no_class():
    class Thing:
        @ZONE
        @classmethod
        def by_class(cls):
            return cls, here()

        @ZONE
        @staticmethod
        @types.coroutine
        def old_style():
            yield
            return here()

    async def wait():
        return await Thing().old_style()

    assert Thing().by_class() == (Thing, "zone by_class")
    assert asyncio.run(wait()) == "wait zone old_style"
    with pytest.raises(ValueError, match="decorates functions and methods"):
        ZONE(Thing)


def test_a_context_manager_may_use_a_zone_or_pass_one_on():
    class Connection:
        def __enter__(self):
            with ZONE:
                return here()

        def __exit__(self, *exception):
            pass

    class Phase:
        def __enter__(self):
            OTHER.__enter__()

        def __exit__(self, *exception):
            OTHER.__exit__(*exception)

    with Phase(), Connection() as while_connecting:
        assert (while_connecting, here()) == ("other __enter__ zone", "other")
    assert here() == ""


def test_names_may_be_long_and_of_any_unicode():
    name = "名;\n\x1b[1m\ud800🙂" * 500
    with virtual_function(name):
        assert jitprof.dump_stack(depth=1)[0].name == name


def test_an_id_belongs_to_one_function():
    chosen = virtual_function("chosen", id=2**64 - 1)
    assert (chosen.id, virtual_function("chosen", id=2**64 - 1)) == (2**64 - 1, chosen)
    assert virtual_function("other") is OTHER
    assert len({ZONE.id, OTHER.id}) == 2
    with pytest.raises(ValueError, match="already another function's"):
        virtual_function("impostor", id=chosen.id)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": ""}, "name must be a string"),
        ({"name": "f", "id": -1}, "the id is -1"),
        ({"name": "f", "line": "3"}, "must be an integer"),
        ({"name": "f", "file": 3}, "file must be a path"),
    ],
)
def test_a_bad_definition_names_its_cause(arguments, cause):
    with pytest.raises(jitprof.JitprofError, match=cause):
        virtual_function(**arguments)


def test_a_dump_is_as_deep_and_as_detailed_as_asked():
    def leaf():
        return jitprof.dump_stack(), jitprof.dump_stack(2, lines=False), jitprof.dump_stack(0)

    whole, two, none = leaf()
    code = leaf.__code__
    line = code.co_firstlineno
    assert whole[-1] == jitprof.Frame(code.co_qualname, "python", __file__, line, line + 1)
    assert {frame.kind for frame in whole} == {"python", "native"}
    assert [(frame.name, frame.line) for frame in two] == [(each.name, None) for each in whole[-2:]]
    assert none == ()


def test_a_dump_ends_at_its_caller_however_jitprofs_own_file_is_spelled(monkeypatch):
    monkeypatch.setattr(inspect.getmodule(jitprof.dump_stack), "__file__", "spelled/otherwise.py")
    assert here() == ""
