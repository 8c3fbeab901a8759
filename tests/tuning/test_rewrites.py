"""Rewrites of small kernels, run as plain Python beside their originals."""

import ast
import random
import textwrap
from dataclasses import replace

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("numba")
pytest.importorskip("libcst")

from jitprof.tuning.definitions import Definition  # noqa: E402
from jitprof.tuning.draft import Draft, Facts  # noqa: E402
from jitprof.tuning.drafts import rewritten  # noqa: E402
from jitprof.tuning.rewrites import REWRITES  # noqa: E402
from jitprof.tuning.rewrites.inlining import inlined  # noqa: E402

BY_NAME = {each.name: each for each in REWRITES}
MEANINGS = {"np": "numpy", "njit": "numba.njit", "prange": "numba.prange", "norm": ""}
MEANINGS["loop"] = "numba.prange"
SIZE = 6


def drafted(source, overlapping=(), **types):
    """`a`, `b` and `out` are square arrays, `x` and `y` are vectors, and `p` has rows of three."""
    text = textwrap.dedent(source).strip("\n")
    names = {each.id for each in ast.walk(ast.parse(text)) if isinstance(each, ast.Name)}
    variables = dict.fromkeys(names & set("ijknm") | {"lo"}, "int64") | dict.fromkeys(
        "sq", "float64"
    )
    variables |= dict.fromkeys(("a", "b", "out", "p", "grid"), "float64[:, ::1]")
    variables |= dict.fromkeys(("x", "y", "d"), "float64[::1]") | types
    definition = Definition("f", "f.py", 1, text, {}, None, False, {}, MEANINGS, {}, b"")
    facts = Facts({"q": 2.0}, overlapping=frozenset(map(frozenset, overlapping)), short_length=3)
    return Draft(definition, variables, frozenset(range(1, 100)), facts)


def changed(source, *names, **options):
    found = rewritten([drafted(source, **options)], [BY_NAME[each] for each in names])
    return found and found[0]


def backwards(*bounds):
    """A parallel loop may run in any order."""
    return reversed(range(*bounds))


def outcome(text, shared=False, lo=1, q=2.0):
    numbers = np.random.default_rng(0)
    a, b, out = numbers.random((3, SIZE, SIZE))
    values = {"a": a, "b": a if shared else b, "out": out, "p": numbers.random((SIZE, 3))}
    values |= {"x": numbers.random(SIZE), "y": numbers.random(SIZE), "n": SIZE, "lo": lo, "q": q}
    scope = {"np": np, "njit": lambda f=None, **_: f or (lambda g: g), "prange": backwards}
    exec(text, scope)
    code = scope["f"].__code__
    result = scope["f"](*(values[each] for each in code.co_varnames[: code.co_argcount]))
    return np.concatenate([np.ravel(each) for each in (result or 0, *values.values())])


def assert_agrees(draft, source, **options):
    expected = outcome(textwrap.dedent(source), **options)
    found = outcome(draft.definition.text, **options)
    assert np.allclose(found, expected, rtol=1e-12), draft.definition.text


def kernel(body, parameters="a, b, out, x, y, p, n, lo, q"):
    return f"@njit\ndef f({parameters}):\n{textwrap.indent(body, '    ')}"


NEST = "for j in range(1, n - 1):\n    for i in range(1, n - 1):\n        {}"
COLUMN_SUMS = (
    "for j in range({}):\n    s = 0.0\n    for i in range(n):\n        s += a[i, j]\n    y[j] = s"
)
GAINS = [
    (
        "cheaper powers",
        "for i in range(n):\n    y[i] = 3 * (x[i] + 1) ** (q / 2)",
        "3 * (x[i] + 1)\n",
    ),
    ("unsigned indices", "for i in range(3):\n    y[i] = x[i * lo]", "if lo >= 0:"),
    (
        "scalars for short arrays",
        "for i in range(n):\n    d = p[i] * 2\n    d /= d[0]\n    p[i] += np.cross(p[i], d + 1)",
        "d_0, d_1, d_2 = ",
    ),
    (
        "buffer before the loop",
        "for i in range(n):\n    d = np.full(n, fill_value=2.0)\n    y[i] = d[i]",
        "d[:] = 2.0",
    ),
    (
        "buffer before the loop",
        "for i in range(n):\n    # scratch\n    d = np.empty(n)  # metres\n    d[0] = i\n"
        "    y[i] = d[0]",
        "# scratch\n        # metres\n        d[0] = i",
    ),
    (
        "loop order",
        "s = 0.0\n" + NEST.format("if a[i, j] > s:\n            s = a[i, j]") + "\nreturn s",
        "for i in range(1, n - 1):\n        for j",
    ),
    (
        "loop order",
        NEST.format("out[i, j] = a[i, j - 1] + a[i + 1, j]"),
        "for i in range(1, n - 1):\n        for j",
    ),
    (
        "loop order",
        NEST.format("a[i, j] = a[i - 1, j] + a[i, j - 1]"),
        "for i in range(1, n - 1):\n        for j",
    ),
    (
        "loop order, split",
        "for j in range(n):\n    s = 0.0\n    for i in range(n):\n        s += a[i, j]\n"
        "    x[j] = s / n",
        "s_by_j[j] += a[i, j]",
    ),
    (
        "outer loop inside",
        "for i in range(n):\n    s = x[i]\n    for k in range(n):\n        s = s * s - 0.5\n"
        "    y[i] = s",
        "s_by_i[i] = s_by_i[i] * s_by_i[i] - 0.5",
    ),
    ("unsigned indices", "for i in range(lo, n):\n    y[i] = x[i - 1]", "if lo >= 1:"),
    (
        "constant length",
        "for i in range(n):\n    for k in range(p.shape[1]):\n        p[i, k] *= 2",
        "range(3)",
    ),
    (
        "cheaper powers",
        "for i in range(n):\n    y[i] = 2 / (x[i] + 1) ** -1.5",
        "np.sqrt(x[i] + 1) ** 3",
    ),
    (
        "scalar loops",
        "for i in range(n):\n    y[i] = np.sum((a[i] - b[0]) ** 2)",
        "(a[i, k] - b[0, k]) ** 2",
    ),
    (
        "scalar loops",
        "for i in range(1, n):\n    y[i] = (x[i - 1 : i + 1] * 2).mean()",
        "part[k] * 2",
    ),
    (
        "scalars for short arrays",
        "for i in range(n):\n    d = p[i] - p[0]\n"
        "    p[i] += np.cross(d, p[1]) / np.linalg.norm(d + 1)",
        "d_2 = p[i, 2] - p[0, 2]",
    ),
    (
        "scalar loops",
        "for i in range(n):\n    if a[i] @ x > 1:\n        y += a[i] * 2",
        "if total > 1:",
    ),
    ("scalar loops", "for i in range(n - 2):\n    y[i] = (x[i : i + 2] > x[:2]).all()", "total & "),
    (
        "scalar loops",
        "d = np.zeros(n)\nfor i in range(n):\n    d = d + a[i]\nreturn d[1]",
        "d[k] = d[k] + ",
    ),
    (
        "buffer before the loop",
        "for i in range(n):\n    d = np.zeros(n)\n    d[i] += x[i]\n    y[i] = d.sum()",
        "d[:] = 0",
    ),
    (
        "local accumulator",
        "for i in range(n):\n    for j in range(n):\n        y[i] += a[i, j]",
        "y_sum += a[i, j]",
    ),
    (
        "prange",
        "s = 0.0\nfor i in range(n):\n    s += x[i]\n    y[i] = 1\nreturn s",
        "for i in prange(n)",
    ),
    (
        "prange",
        "for i in range(n):\n    for j in range(i):\n        y[i] += x[j]",
        "for lane in prange(64)",
    ),
]


@pytest.mark.parametrize(("name", "body", "expected"), GAINS)
def test_a_rewrite_changes_what_it_should_and_keeps_the_results(name, body, expected):
    draft = changed(kernel(body), name)
    assert expected in draft.definition.text
    assert_agrees(draft, kernel(body))


REORDERINGS = "loop order", "loop order, split", "outer loop inside"
PLANTED = [
    (REORDERINGS, "s = 0.0\n" + NEST.format("if s == 0:\n            s = a[i, j]") + "\nreturn s"),
    (REORDERINGS, "s = 0.0\n" + NEST.format("s = max(a[i, j], 0.0)") + "\nreturn s"),
    (REORDERINGS, "for j in range(int(a[0, 0])):\n    for i in range(n):\n        a[i, j] = 0"),
    (["prange"], "for i in range(n):\n    x[i] = 1\nfor i in prange(1, n):\n    y[i] += y[i - 1]"),
    (["prange"], "t = (x, y)\nfor i in range(1, n):\n    x[i] = t[0][i - 1]"),
    (
        ["prange"],
        "for i in range(n):\n    for j in range(n):\n        for k in range(lo):\n"
        "            x[i * n + j] += x[i * lo + k]",
    ),
    (["scalar loops"], "for i in range(n):\n    y[i] = norm(a[i] - b[i])"),
    (["scalar loops"], "for i in range(n):\n    a[np.argmax(a[:, 0])] *= 0.5 * x"),
    (["local accumulator"], "for i in range(n):\n    if lo < len(y):\n        y[lo] += x[i]"),
    (
        ["buffer before the loop"],
        "for i in range(n):\n    x[i] += 1\n    d = np.ones(np.count_nonzero(x))\n"
        "    y[i] = d.size",
    ),
    (["constant length"], "return x[0]"),
    (["prange"], "for i in range(n):\n    k = i\nfor i in range(n):\n    y[k] = y[k] / 2 + x[i]"),
    (["prange"], "for i in range(n):\n    a[..., i] = a[None, i]"),
    (["scalar loops", "scalars for short arrays"], "for i in prange(n):\n    y += a[i] * 2"),
    (["scalar loops"], "for i in range(n):\n    y[i] = max(a[i] * 2)"),
    (["cheaper powers"], "return x ** 1.0"),
    (
        ["local accumulator"],
        "for j in range(n):\n    y[0] += x[j]\nelse:\n    y[0] = 0",
    ),
    (["local accumulator"], "while y[0] < 9:\n    y[0] += 1"),
    (["buffer before the loop"], "for i in loop(n):\n    d = np.zeros(n)\n    y[i] = d[0]"),
    (["prange"], "for i in range(n):\n    x[i] = 1\nfor i in loop(1, n):\n    y[i] += y[i - 1]"),
    (["buffer before the loop"], "for i in range(n):\n    d = np.zeros(n)\n    x = np.flip(d)"),
    (["buffer before the loop"], "for i in range(n):\n    d = np.zeros(n)\n    x = d.real"),
    (
        ["buffer before the loop"],
        "for i in range(n):\n    grid = np.zeros((n, n))\n"
        "    for x in grid:\n        rows.append(x)",
    ),
    (REORDERINGS, NEST.format("a[i, j] = a[i - 1, j + 1] + 1")),
    (REORDERINGS, "s = 0.0\n" + NEST.format("s = s / 2 + a[i, j]") + "\nreturn s"),
    (REORDERINGS, NEST.format("if a[i, j] > 0.5: return i")),
    (REORDERINGS, "s = 0.0\n" + NEST.format("if a[i, j] > 0.5: s = a[i, j]") + "\nreturn s"),
    (REORDERINGS, NEST.format("out[i, j] = np.random.random()")),
    (["prange"], "for i in range(1, n):\n    x[i] += x[i - 1]"),
    (["prange"], "for i in range(n):\n    y[int(x[i] * 2)] += 1"),
    (["prange"], "for i in range(-n, n):\n    x[i] = x[i] * 2 + i"),
    (["prange"], "d = x[1:]\nfor i in range(n - 1):\n    d[i] = x[i]"),
    (["prange"], "for i in range(n):\n    d = a[0]\n    d[0] += x[i]"),
    (["prange"], "for i in range(n):\n    np.sqrt(a[i], x)"),
    (["prange"], "for i in range(n):\n    x[i] = 1\nreturn i"),
    (["unsigned indices"], "for i in range(n):\n    y[i] = x[i - 1]"),
    (
        ["buffer before the loop"],
        "for i in range(n):\n    d = np.zeros(n)\n    d[i] = x[0]\n    x = d",
    ),
    (["buffer before the loop"], "for i in range(n):\n    d = np.zeros(i + 1)\n    y[i] = d.size"),
    (["scalar loops"], "for i in range(n):\n    x[1:] = x[:-1] * 2"),
    (["scalar loops"], "for i in range(n):\n    d = a[i] * 2\n    a[i, 0] = 5\n    y[i] = d[0]"),
    (["local accumulator"], "for i in range(n):\n    for j in range(n):\n        y[i] += y[j]"),
]


@pytest.mark.parametrize(("names", "body"), PLANTED)
def test_a_rewrite_leaves_alone_what_it_would_break(names, body):
    assert [each for each in names if changed(kernel(body), each)] == []


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("loop order, split", "x = x[:0]\n" + COLUMN_SUMS.format("len(x) - 1")),
        ("loop order, split", COLUMN_SUMS.format("lo - a.shape[0]")),
        ("buffer before the loop", "for i in range(lo - 1):\n    d = np.zeros(lo - 2)"),
        ("buffer before the loop", "m = lo - 2\nfor i in range(m):\n    d = np.ones((2, m))"),
    ],
)
def test_an_array_that_is_made_before_an_empty_loop_has_no_negative_length(name, body):
    assert_agrees(changed(kernel(body), name), kernel(body))


def test_a_row_that_a_loop_takes_from_a_plane_has_its_own_length():
    source = kernel("for d in a[0]:\n    y[0] += np.sum(d * 2)")
    assert (
        "range(d.shape[0])"
        in changed(source, "scalar loops", a="float64[:, :, ::1]").definition.text
    )


def test_lanes_do_not_read_again_a_length_that_the_loop_may_change():
    body = "for i in range(int(y[0])):\n    for j in range(i + 1):\n        y[i] += x[j]"
    assert "for i in prange(int(y[0]))" in changed(kernel(body), "prange").definition.text


def test_in_a_loop_that_works_in_place_only_the_moving_indices_become_unsigned():
    source = kernel(
        "for k in range(n):\n    for i in range(k + lo, n):\n        for j in range(k + lo, n):\n"
        "            a[i, j] += a[i, k] * b[i, j]"
    )
    draft = changed(source, "unsigned indices")
    assert "a[i, np.uint64(j)] += a[i, k] * b[np.uint64(i), np.uint64(j)]" in draft.definition.text


@pytest.mark.parametrize("name", ["loop order", "prange"])
def test_arguments_that_overlapped_are_taken_to_be_one_array(name):
    source = kernel(NEST.format("a[i, j] = b[i - 1, j + 1]"))
    assert "`a` must not overlap `b`." in changed(source, name).assumptions
    assert changed(source, name, overlapping=["ab"]) is None


def test_an_index_that_an_argument_makes_negative_takes_the_original_loop():
    source = kernel("for i in range(lo, n):\n    y[i] = x[i - 1]")
    draft = changed(source, "unsigned indices")
    assert draft.assumptions == []
    assert_agrees(draft, source, lo=0)
    assert_agrees(draft, source, lo=-2)


def test_the_test_for_a_version_cannot_raise_where_the_original_did_not():
    source = kernel("for i in range(n):\n    y[i] = x[i] ** (1 / q) if q else 0.0")
    assert_agrees(changed(source, "cheaper powers"), source, q=0.0)


def test_a_start_that_an_argument_gives_is_an_assumption_of_a_parallel_loop():
    draft = changed(kernel("for i in range(lo, n):\n    y[i] += 1"), "prange")
    assert "`lo` must not be negative." in draft.assumptions


def test_a_helper_that_divides_without_a_check_is_not_written_out_under_one():
    helper = drafted("def unit(d, q):\n    s = 1 / q\n    return d * s")
    helper = replace(
        helper, definition=replace(helper.definition, options={"error_model": "numpy"})
    )
    facts = Facts(written_by={"unit": frozenset()}, helpers={"unit": helper})
    draft = replace(drafted(kernel("for i in range(n):\n    p[i] = unit(p[0], q)")), facts=facts)
    assert inlined(draft) is None


def test_a_sum_into_an_array_is_reordered_only_with_a_warning_and_never_if_it_is_cut_off():
    source = kernel(NEST.format("y[(i + j) // 2] += a[i, j]"))
    assert "`y` is added up in another order" in " ".join(changed(source, "loop order").assumptions)
    assert changed(source, "loop order", y="int64[::1]") is None


def test_a_parameter_does_not_pass_for_numpy():
    source = kernel("for i in range(lo, np):\n    y[i] = x[i]", "x, y, lo, np")
    definition = changed(source, "unsigned indices", np="int64").definition
    assert "x[np2.uint64(i)]" in definition.text
    assert definition.meanings["np2"] == "numpy"


def test_a_global_does_not_pass_for_a_built_in(monkeypatch):
    source = kernel(COLUMN_SUMS.format("n"))
    assert "max(n, 0)" in changed(source, "loop order, split").definition.text
    monkeypatch.setitem(MEANINGS, "max", "")
    assert changed(source, "loop order, split") is None


def test_an_else_of_the_users_stays_hot_and_that_of_a_version_does_not():
    source = kernel(
        "for i in range(lo, n):\n    if a[0] @ x > 1:\n        y[i] = 0\n"
        "    else:\n        y[i] = x[i] ** 1.5"
    )
    assert "sqrt" in changed(source, "scalar loops", "cheaper powers").definition.text
    text = changed(source.replace("1.5", "q"), "cheaper powers", "unsigned indices").definition.text
    assert "y[np.uint64(i)] = 0" in text
    assert "y[i] = x[i] ** q" in text
    assert "uint64(i)] ** q" not in text


@pytest.mark.parametrize("decorator", ["njit(**OPTIONS)", "njit(cache=False)", "fast"])
def test_a_decorator_that_may_have_its_own_say_on_the_cache_is_left_alone(decorator):
    assert changed(kernel("return 1").replace("njit", decorator), "cache=True") is None


@pytest.mark.parametrize(
    ("decorator", "expected"),
    [
        ("njit(nogil=True  # True, for threads\n)", 'njit(nogil=True, error_model="numpy"  #'),
        ("njit(nogil=True  # (for threads)\n)", 'njit(nogil=True, error_model="numpy"  #'),
        ("njit(\n  nogil=True,  # or True\n)", '# or True\n  error_model="numpy",\n)'),
        ("njit((f8, f8),)", 'njit((f8, f8), error_model="numpy",)'),
        ("njit(error_model='python')", 'njit(error_model="numpy")'),
        ("njit(error_model=MODEL)", None),
    ],
)
def test_an_option_goes_among_the_arguments_and_replaces_only_a_literal(decorator, expected):
    draft = changed(kernel("return 1 / q").replace("njit", decorator), 'error_model="numpy"')
    if expected is None:
        assert draft is None
    else:
        assert expected in draft.definition.text
        assert draft.definition.options == {"error_model": "numpy"}


@pytest.mark.parametrize(
    ("test", "is_changed"), [("x[i] > 0", True), ("np.isnan(x[i])", False), ("q != q", False)]
)
def test_a_kernel_that_tests_for_nan_keeps_its_test(test, is_changed):
    body = f"s = 0.0\nfor i in range(n):\n    if {test}:\n        continue\n    s = max(s, x[i])"
    assert bool(changed(kernel(body), "fastmath nnan")) == is_changed


def test_a_helper_that_returns_an_array_is_written_out():
    helper = "def unit(d, n):\n    s = np.sum(d * d) + n\n    return d / s"
    source = kernel("s = 3.0\nfor i in range(n):\n    p[i] += s * unit(p[i] - p[0], i + 1)")
    facts = Facts(
        short_length=3, written_by={"unit": frozenset()}, helpers={"unit": drafted(helper)}
    )
    [draft] = rewritten(
        [replace(drafted(source), facts=facts)], [BY_NAME["scalars for short arrays"]]
    )
    assert "unit(" not in draft.definition.text
    assert_agrees(draft, f"{helper}\n{source}")


def random_nest(numbers):
    def index(variable):
        other = {"i": "j", "j": "i"}[variable]
        choices = [variable] * 6 + [
            f"{variable} - 1",
            f"{variable} + 1",
            other,
            "0",
            f"-{variable}",
        ]
        return numbers.choice(choices)

    def element():
        if numbers.random() < 0.25:
            return numbers.choice([f"x[{index('i')}]", f"y[{index('j')}]", "s"])
        return f"{numbers.choice(['a', 'a', 'b', 'out'])}[{index('i')}, {index('j')}]"

    def statement(indent):
        return f"{indent}{element()} {numbers.choice(['=', '+='])} 0.5 * {element()} + {element()}"

    inner = "\n".join(statement(" " * 8) for _ in range(numbers.randint(1, 2)))
    before = numbers.choice(["", "", "    s = y[j]\n", "    x[j] = 1.0\n"])
    after = numbers.choice(["", "", "\n    y[j] = s", "\n    a[0, j] += 1"])
    return kernel(
        f"s = 1.0\nfor j in range(1, n - 1):\n{before}"
        f"    for i in range(1, n - 1):\n{inner}{after}\nreturn {numbers.choice('s0')}"
    )


def test_no_reordering_of_a_random_nest_changes_its_results():
    numbers, rewritten_count = random.Random(1), 0
    for _ in range(150):
        source, shared = random_nest(numbers), numbers.random() < 0.2
        first = drafted(source, overlapping=["ab"] * shared)
        for name in *REORDERINGS, "prange", "local accumulator":
            for draft in rewritten([first], [BY_NAME[name]]) or ():
                rewritten_count += 1
                assert_agrees(draft, source, shared=shared)
    assert rewritten_count > 50


def test_comments_and_layout_stay():
    source = '''
        @njit(
            nogil=True,  # for threads
        )
        def f(a, out, n):
          """Größe."""
          # by column
          for j in range(n):  # columns
            for i in range( n ):  # rows
              # the work
              out[i,j] = len("é") * a[i,j] / (
                  1 + a[i, j]  # never zero
              )
        '''
    expected = '''
        @njit(
            nogil=True,  # for threads
            error_model="numpy",
        )
        def f(a, out, n):
          """Größe."""
          # by column
          for i in range( n ):  # rows
            for j in range(n):  # columns
              # the work
              out[i,j] = len("é") * a[i,j] / (
                  1 + a[i, j]  # never zero
              )
        '''
    draft = changed(source, "loop order", 'error_model="numpy"')
    assert draft.definition.text == textwrap.dedent(expected).strip("\n")


@pytest.mark.parametrize("margin", ["    ", " " * 8, "\t"])
def test_a_nested_function_is_rewritten_like_any_other(margin):
    plain = drafted(kernel("for i in range(lo, n):\n    y[i] = x[i - 1]"))
    definition = replace(plain.definition, text=textwrap.indent(plain.definition.text, margin))
    expected, found = (
        rewritten([each], [BY_NAME["unsigned indices"]])[0].definition.text
        for each in (plain, replace(plain, definition=definition))
    )
    assert found == textwrap.indent(expected, margin)
