"""The `%%jitprof` and `%jitprof` magics."""

import ast
import shlex
import sys
from types import CodeType, FrameType
from typing import Any, NamedTuple

from jitprof.base.argument_parser import Parser
from jitprof.base.rates import DEFAULT_RATE, MODES
from jitprof.errors import JitprofError
from jitprof.profiling.lines import enable_lines
from jitprof.profiling.profiler import Profiler
from jitprof.sources.cells import cell_numbers


class _Place(NamedTuple):
    """Where the user sees some code."""

    cell: int
    line: int


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext jitprof` calls. Functions that Numba compiles from then on have lines."""

    def jitprof(line: str, cell: str | None = None) -> object:
        """Profile a cell, or with %jitprof the rest of the line, and show the report.

        %%jitprof [-r HZ] [--mode cpu|wall] [-o FILE] [--name VARIABLE]
        """
        if cell is None:
            return _profile(shell, [], line, is_below_magic=False)
        return _profile(shell, shlex.split(line), cell, is_below_magic=True)

    enable_lines()
    shell.register_magic_function(jitprof, "line_cell")


def _profile(shell: Any, arguments: list[str], cell: str, is_below_magic: bool) -> object:
    from IPython.core.error import UsageError
    from IPython.display import display

    if "-h" in arguments or "--help" in arguments:  # argparse's own would raise SystemExit
        _parser().print_help()
        return None
    places = _calling_places() or [_Place(shell.execution_count, 1)]
    start = _Place(places[0].cell, places[0].line + is_below_magic)
    statements, last_expression = _compiled(shell, cell, start)
    try:
        flags = _parser().parse_args(arguments)
        profiler = Profiler(flags.output, flags.rate, flags.mode)
        profiler._title = f"In [{places[-1].cell}]"
        profiler.start()
    except JitprofError as error:
        raise UsageError(str(error)) from None
    try:
        return _execute(statements, last_expression, shell.user_global_ns, shell.user_ns)
    finally:  # The profile of an interrupted cell is shown too.
        profiler.stop()
        if flags.name:
            shell.user_ns[flags.name] = profiler.profile
        display(profiler.profile)


def _calling_places() -> list[_Place]:
    """Those of the cells on this thread's stack, innermost first.

    `execution_count` would not do: IPython 8 advances it after a cell, and later versions before.
    """
    numbers, places = cell_numbers(), []
    frame: FrameType | None = sys._getframe()
    while frame:
        if number := numbers.get(frame.f_code.co_filename):
            places.append(_Place(number, frame.f_lineno))
        frame = frame.f_back
    return places


def _compiled(shell: Any, cell: str, start: _Place) -> tuple[CodeType, CodeType | None]:
    """The cell's statements, and the expression that it ends with, if any."""
    # Lines keep the numbers that they have in the editor. IPython drops blank ones at the top.
    blank_lines = cell.removesuffix(cell.lstrip()).count("\n")
    above = "\n" * (start.line - 1 + blank_lines)
    source = above + shell.transform_cell(cell).lstrip("\n")
    file = shell.compile.cache(source, start.cell, raw_code=above + cell)
    module = shell.transform_ast(shell.compile.ast_parse(source, filename=file))
    last_expression = None
    if module.body and isinstance(module.body[-1], ast.Expr):
        last_expression = shell.compile(ast.Expression(module.body.pop().value), file, "eval")
    return shell.compile(module, file, "exec"), last_expression


def _execute(statements: CodeType, last_expression: CodeType | None, *namespaces: Any) -> object:
    """The default views fold this frame and its callers away."""
    exec(statements, *namespaces)
    return eval(last_expression, *namespaces) if last_expression else None


def _parser() -> Parser:
    parser = Parser(prog="%%jitprof", add_help=False)
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="keep the recording there")
    add("-r", "--rate", metavar="HZ", type=int, default=DEFAULT_RATE, help="samples a second")
    add("--mode", choices=MODES, default="cpu", help="with wall, waiting counts too")
    add("--name", metavar="VARIABLE", help="keep the Profile under this name")
    return parser
