"""A function's share is the same in the summary, each view, `annotate` and the page."""

import re
from collections import defaultdict

import pytest

import jitprof
from support.page import share
from support.programs import command

ROUNDING = 0.1001  # the two sides may round a half to either side
KERNELS, WORKERS, WAITS = ("kernel", "descend", "repeat"), ("work",), ("spin", "nap")


def everything(reader, profile):
    return []


def main_thread(reader, profile):
    for lane in reader.page.locator("#lanes .lane:not(:has-text('MainThread')) input").all():
        lane.uncheck()
    return ["--thread", "MainThread"]


def one_state(reader, profile):
    state = "jit" if any(each.state == "jit" for each in profile.stacks) else "interpreter"
    for button in reader.page.locator(f"#states button:not(:has-text('{state}'))").all():
        button.click()
    return ["--state", state]


def last_process(reader, profile):
    *others, last = reader.page.locator("#processes button").all()
    for button in others:
        button.click()
    return ["--pid", last.text_content().split()[0]]


def later_on(reader, profile):
    """From when half of the first function's time has passed, however busy the machine was."""
    end = float(reader.page.input_value("#to"))
    whole = kernel_seconds(profile)
    paths = [run.path for run in profile._runs]
    starts = (end * (1 - step / 100) for step in range(1, 100))
    start = next(x for x in starts if kernel_seconds(jitprof.load(*paths, start=x)) > whole / 2)
    reader.enter("#from", f"{start:.3f}")
    return ["--from", reader.page.input_value("#from")]


def kernel_seconds(profile):
    return sum(each.seconds for each in profile.stacks if each.state == "jit")


def shares_in(text, name):
    """The percentages in each row of a table that is about a function."""
    rows = re.findall(rf"^[\d. <%]+%[\d. ]+{re.escape(name)} .*", text, re.MULTILINE)
    return [list(map(share, re.findall(r"<?[\d.]+%", row))) for row in rows]


@pytest.mark.parametrize(
    ("program", "names", "select"),
    [
        ("kernels", KERNELS, everything),
        ("kernels", KERNELS, main_thread),
        ("kernels", KERNELS, one_state),
        ("kernels", KERNELS, later_on),
        ("workers", WORKERS, everything),
        ("workers", WORKERS, last_process),
        ("waits", WAITS, everything),
        ("waits", WAITS[:1], main_thread),
    ],
)
def test_a_function_has_one_share_and_no_part_exceeds_it(read, recorded, program, names, select):
    reader, folder = read(program), recorded(program)
    flags = select(reader, jitprof.load(folder / "out.jitprof"))

    def printed(verb, *words):
        result = command(verb, "out.jitprof", *words, *flags, "-n", 999, cwd=folder)
        assert result.returncode == 0, result.stderr
        (base,) = re.findall(r"^Shares are of .*", result.stdout, re.MULTILINE)
        own, pages = (re.split(r"(\d+\.\d+)", x) for x in (base, reader.text("#base")))
        assert own[::2] == pages[::2]
        # A range's ends are typed in milliseconds, and the total is rounded to them too.
        assert float(own[1]) == pytest.approx(float(pages[1]), abs=0.0021)
        assert ("selected" in base) == bool(flags)
        assert max(map(float, re.findall(r"([\d.]+)%", result.stdout)), default=0) <= 100
        return result.stdout

    views = "summary", "flat", "tree", "lines", "threads", "processes"
    texts = {view: printed("report", "--view", view) for view in views}
    source = printed("annotate")
    for name in names:
        row = reader.functions()[name]
        own, total = (pytest.approx(share(row[x]), abs=ROUNDING) for x in ("Self", "Total"))
        for view in "summary", "flat":
            assert shares_in(texts[view], name) == [[own, total]], view
        assert shares_in(printed("report", "--function", name), name)[0] == [total], name
        (title,) = re.findall(rf"^{name}  .* (\S+%) self, (\S+%) total", source, re.MULTILINE)
        assert list(map(share, title)) == [own, total]

        reader.use(f"#functions button:text-is('{name}')")
        title = re.search(r"(\S+%) self, (\S+%) total", reader.text("#source-title")).groups()
        assert list(map(share, title)) == [own, total]
        lines = [row[:2] for row in reader.listing("lines")]
        nodes = [row[::-1] for row in shares_in(texts["tree"], name)]
        for parts in lines, nodes, shares_in(texts["lines"], name):
            assert sum(x for x, _ in parts) == pytest.approx(own.expected, abs=0.1 * len(parts))
            assert max(x for _, x in parts) <= total.expected + ROUNDING
        assert max((x for _, x, *_ in reader.listing("instructions")), default=0) <= (
            total.expected + ROUNDING
        )

    selfs = [share(row["Self"]) for row in reader.rows("functions")]
    assert sum(selfs) == pytest.approx(100, abs=0.05 * len(selfs))
    for view in "threads", "processes":
        parts = re.findall(r"^ *[\d.]+ +(<?[\d.]+%)", texts[view], re.MULTILINE)
        assert sum(map(share, parts)) == pytest.approx(100, abs=0.1 * len(parts))
    states = map(share, reader.page.locator("#states button").all_text_contents())
    printed_states = re.findall(r"^ *[\d.]+ +(<?[\d.]+%)  \w+$", texts["summary"], re.MULTILINE)
    assert sorted(filter(None, states)) == pytest.approx(
        sorted(filter(None, map(share, printed_states))), abs=ROUNDING
    )


@pytest.mark.parametrize("select", [everything, main_thread, later_on])
def test_a_finding_has_one_share_which_is_part_of_its_functions(read, recorded, select):
    reader, folder = read("kernels"), recorded("kernels")
    flags = select(reader, jitprof.load(folder / "out.jitprof"))
    on_line = defaultdict(float)
    for card in reader.page.locator("#findings button:has-text('%')").all():
        on_line[re.search(r"program\.py:(\d+)", card.text_content())[1]] += share(
            card.text_content()
        )
    assert 0 < on_line["8"] <= share(reader.functions()["kernel"]["Total"]) + 0.2
    assert sum(on_line.values()) <= 100.2
    for verb, words, pattern in [
        ("report", [], r"([\d.]+)%  program\.py:8:"),
        ("report", ["--view", "findings"], r"([\d.]+)%  program\.py:8:"),
        ("annotate", ["kernel"], r"\^ ([\d.]+)%"),
    ]:
        text = command(verb, "out.jitprof", *words, *flags, cwd=folder).stdout
        assert sum(map(float, re.findall(pattern, text))) == pytest.approx(on_line["8"], abs=0.2)
