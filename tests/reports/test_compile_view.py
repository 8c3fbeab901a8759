"""The compile view, on records built by hand."""

import io

import pytest

from jitprof.analysis.compiles import Cacheable, cacheable_compiles, seconds_of
from jitprof.analysis.options import Options
from jitprof.recording.compiles import Compile, Trait, pack_compile, read_compile
from jitprof.recording.format import Fields
from jitprof.reports.views.by_name import VIEWS, write_text
from support.profiles import profile_of

PLAIN = Trait(0)


def record(id, parent, name, traits=PLAIN):
    """One that takes a second."""
    times = (tenths * 10**8 for tenths in (4, 3, 2, 1))
    return Compile(id, parent, 7, traits, 0, 0, *times, 10, name, "/ada/solve.py", "(int64)")


def drawn(*records):
    stream = io.StringIO()
    write_text(VIEWS["compile"](profile_of(compiles=records), Options()), stream)
    return stream.getvalue()


def test_a_record_survives_packing_with_flags_and_fields_of_a_later_version():
    original = record(2, 1, "größe\udc80", Trait.FAILED | 1 << 20)
    assert read_compile(Fields(memoryview(pack_compile(original) + b"more"))) == original


def test_jitprofs_own_recompile_stands_apart_from_the_total():
    assert drawn(
        record(2, 1, "sum", Trait.INTERNAL),
        record(1, 0, "solve"),
        record(4, 3, "step", Trait.OWN_RECOMPILE),
        record(3, 0, "step", Trait.CACHE_HIT),
    ).splitlines() == [
        "3.000 s compiling: typing 1.200, lowering 0.900, LLVM 0.600, other 0.300",
        "Cache: 1 hit",
        "",
        "seconds  typing  lowering   LLVM  other  function  signature  notes  location",
        "  2.000   0.800     0.600  0.400  0.200  solve     (int64)           solve.py:10",
        "  1.000   0.400     0.300  0.200  0.100  step      (int64)    1 hit  solve.py:10",
        "",
        "Not counted: 1.000 s in which jitprof recompiled cached code for its lines.",
        "That happens once; --no-recompile skips it.",
    ]


def test_with_no_compiles_the_view_says_how_to_get_some():
    assert "start the profiler before the first call" in drawn()


def test_names_stay_inert_and_parents_may_be_missing_or_circular():
    name = "[/b]\x1b[2J\n"
    report = drawn(
        record(1, 2, "a", Trait.INTERNAL),
        record(2, 1, "b", Trait.INTERNAL),
        *(record(id, 99, name)._replace(signature=name, file=name) for id in (3, 4)),
    )
    assert report.count(r"[/b]\x1b[2J\n") == 3
    assert report.replace("\n", "").isprintable()


def test_a_cache_would_not_save_set_up_or_what_the_next_run_saves_anyway():
    records = (
        record(1, 0, "solve", Trait.CACHEABLE),
        record(2, 1, "set-up", Trait.SET_UP),
        record(3, 1, "helper", Trait.CACHEABLE),
        record(4, 1, "cold", Trait.CACHEABLE | Trait.CACHE_MISS),
        record(5, 4, "under_cold", Trait.CACHEABLE),
        record(6, 1, "ours", Trait.CACHEABLE | Trait.OWN_RECOMPILE),
    )
    (found,) = cacheable_compiles(profile_of(compiles=records))
    assert found == Cacheable("solve", "/ada/solve.py", 10, [records[0], records[2]])
    assert seconds_of(found.compiles) == pytest.approx(2.0)
