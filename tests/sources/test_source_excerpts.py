"""Only what was sampled is cut out of a file."""

import dis
import doctest
import inspect
import textwrap

import pytest

from jitprof.binary.line_table import LineTable
from jitprof.sources.excerpts import excerpts
from jitprof.sources.freshness import code_key, with_nested
from jitprof.sources.pruning import pruned
from support.sources import text_of

pytestmark = pytest.mark.short


TOP = "<module>"
ODD = """
@repr
async def quoting():
    return '''
def not_a_function():
    pass''', "#"
# a comment
def last(
    x,
): return x"""


def kept(text, name, word, file="app.py"):
    """What is kept if code called `name` is sampled where it loads `word`."""
    text, sampled = textwrap.dedent(text), {}
    for code in with_nested([compile(text, file, "exec")]):
        table = LineTable(code.co_linetable, code.co_firstlineno)
        for each in dis.get_instructions(code):
            if code.co_name == name and each.argval == word and "LOAD" in each.opname:
                place = table.line_at(each.offset // 2), table.column_at(each.offset // 2)
                sampled.setdefault(code_key(code), set()).add(place)
    assert sampled
    return text_of(excerpts(file, text, sampled))


def test_columns_are_those_that_python_gives():
    with open(textwrap.__file__, encoding="utf-8") as file:
        text = file.read() + "\n" + "x = 'é'; " * 40
    for code in with_nested([compile(text, "", "exec")]):
        table = LineTable(code.co_linetable, code.co_firstlineno)
        columns = [column for _, _, column, _ in code.co_positions()]
        assert list(map(table.column_at, range(len(columns)))) == columns


def test_a_function_is_kept_whole_with_its_decorators_and_without_its_neighbours():
    function = "    @cached(\n1)\n    def f(\n  x,\n):\n      # why\n      return work(x)\n"
    text = f"class A:\n    K = 'secret'\n#secret\n{function}\n#secret\n    def g(): 'secret'"
    assert kept(text, "f", "work") == function


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("K = 'secret'\nx = work(\n  1,\n)  # why\n# secret\n", TOP, "x = work(\n  1,\n)  # ..."),
        ("K = 'sécret'; work(); J = 'secret'  # secret", TOP, "...; work(); ..."),
        ("for x in (\n  work\n):\n  # secret\n\n  K = 'secret'", TOP, "for x in (\n  work\n):"),
        ("while work: K = 'secret'", TOP, "while work: ..."),
        ("if K == 'secret':\n  work()\nelse:\n  K = 'secret'", TOP, "  work()"),
        ("if K == 'secret': pass\nelif work: pass", TOP, "elif work: ..."),
        ("try:\n  f('secret')\nexcept work:\n  f('secret')", TOP, "except work:"),
        ("match work:\n  case 'secret': pass", TOP, "match work:"),
        ("match x:\n  case 1 if work:\n    K = 'secret'", TOP, "  case 1 if work:"),
        ("@work\ndef f(key='secret'):\n  return 'secret'", TOP, "@work"),
        ("class A(work):\n  @d('secret')\n  def f(): pass", TOP, "class A(work):"),
        ("class A:\n  K = 'secret'\n  x = work()", "A", "  x = work()"),
        ("work['K'] = {\n  'k': 'secret', # a\n}", TOP, "work['*'] = {\n  '*': '******', # ...\n}"),
        ("for _ in x:\n  work['K'] = ''", TOP, "  work['*'] = ''"),
        ("c = work(key='sé#ret', n=1)  # it's secret", TOP, "c = work(key='******', n=1)  # ..."),
        ("work(rb'ab', f'a{x:>{n}}b', 'a' \"b\")", TOP, "work(rb'**', f'**********', '******)"),
        ("work(\"\"\"ab\n# cd\n\"\"\", 1)", TOP, "work(\"\"\"**\n****\n\"\"\", 1)"),
        ("work('a'  # b\n  'c')", TOP, "work('*******\n****')"),
        ("with work('secret'):  # secret\n  pass", TOP, "with work('******'):  # ..."),
        ("@work('secret')  # secret\ndef f(): pass", TOP, "@work('******')  # ..."),
        ("def f(a=work, b='secret'):\n  pass", TOP, "def f(a=work, b='******'):"),
        ("class A:\n  x = work('secret')", "A", "  x = work('******')"),
        (f"work.magic('t', '{'secret' * 99}')", TOP, "work.magic('*', '***...')"),
        ("f = jit(lambda: work())", "<lambda>", "f = jit(lambda: work())"),
        ("f = g('secret', lambda: work())", "<lambda>", "f = g('******', lambda: work())"),
        ("K=1; f=(work('secret') for _ in x)", "<genexpr>", "...; f=(work('******') for _ in x)"),
        ("f = [\n  1234,\n  (work for _ in x),\n]", "<genexpr>", "  (work for _ in x),"),
    ],
)  # fmt: skip
def test_outside_functions_only_the_sampled_statement_or_expression_is_kept(text, name, expected):
    assert kept(text, name, "work") == expected + "\n"


@pytest.mark.parametrize("module", [dis, textwrap, doctest])
def test_leaving_other_functions_unparsed_changes_no_excerpt(module, monkeypatch):
    text = inspect.getsource(module) + ODD
    codes = with_nested([compile(text, "a.py", "exec")])
    everything = {code_key(x): {(n, None) for _, _, n in x.co_lines() if n} for x in codes}
    choices = [dict(list(everything.items())[start::5]) for start in range(5)]
    quick = [excerpts("a.py", text, sampled) for sampled in choices]
    assert len(pruned(text, [], [])) < len(text) * 0.8
    monkeypatch.setattr("jitprof.sources.excerpts.pruned", lambda text, *_: text)
    assert quick == [excerpts("a.py", text, sampled) for sampled in choices]


def test_code_from_exec_takes_no_text_from_the_code_after_c():
    other = code_key(compile("work(1, 2)", "<string>", "exec"))
    sampled = {other: {(1, 0)}, ("kernel", 2, b""): {(2, None)}}
    assert excerpts("<string>", "login('secret')\ndef f(): 'secret'", sampled) == []


def test_a_guests_function_is_told_by_its_indentation_and_its_top_level_by_line():
    function = "function f(x) {\n  let y = x;\n\n  return y;\n}\n"
    text = f"const config = {{\n  key: 'secret',\n}};\n{function}f(1);\n" + "secret();" * 200
    assert text_of(excerpts("a.js", text, {("f", 4, b""): {(5, None)}})) == function
    assert text_of(excerpts("a.js", text, {("", 1, b""): {(9, None), (10, None)}})) == "f(1);\n"


def test_strings_and_comments_are_masked_at_a_guests_top_level_too():
    text = "let a;\nf('se\\'cret', `secret`, 1); // secret\n"
    expected = "f('********', `******`, 1); // ...\n"
    assert text_of(excerpts("a.js", text, {("", 1, b""): {(2, None)}})) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("f([[secret]], [=[a]]b]=]) end--secret", "f([[******]], [=[****]=]) end-- ..."),
        ("for (; i--; ) j--;", "for (; i--; ) j--;"),
    ],
)
def test_a_top_level_that_begins_with_a_block_is_no_function(line, expected):
    text = f"for i = 1, 2 do\n  local token = 'secret'\n  {line}\nend\n"
    sampled = {("<main chunk>", 1, b""): {(3, None)}}
    assert text_of(excerpts("a.lua", text, sampled)) == f"  {expected}\n"


def test_a_guests_function_on_the_first_line_is_kept_whole():
    text = "function M.step(x)\n  local y = x\n  return y\nend\n"
    assert text_of(excerpts("a.lua", text, {("M.step", 1, b""): {(3, None)}})) == text


def test_a_string_is_kept_only_where_it_is_a_guests_sampled_line():
    text = 'run(\'secret\', """\nkey = 1\nn = #t\n""")\nwith zone(\'secret\'):\n  pass'
    sampled = {("guest", 0, b""): {(3, None)}, ("zone", 5, b""): set()}
    assert text_of(excerpts("a.py", text, sampled)) == "n = #t\nwith zone('******'):\n"
