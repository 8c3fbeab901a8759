"""The `%%jitprof` and `%jitprof` magics."""

import ast
import shlex
from types import CodeType
from typing import Any

from jitprof.base.argument_parser import Parser
from jitprof.base.rates import DEFAULT_RATE, MODES
from jitprof.errors import JitprofError
from jitprof.profiling.lines import enable_lines
from jitprof.profiling.profiler import Profiler


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext jitprof` calls. Functions that Numba compiles from then on have lines."""

    def jitprof(line: str, cell: str | None = None) -> object:
        """Profile a cell, or with %jitprof the rest of the line, and show the report.

        %%jitprof [-r HZ] [--mode cpu|wall] [-o FILE] [--name VARIABLE]
        """
        if cell is None:
            return _profile(shell, [], line)
        return _profile(shell, shlex.split(line), cell)

    enable_lines()
    shell.register_magic_function(jitprof, "line_cell")


def _profile(shell: Any, arguments: list[str], cell: str) -> object:
    from IPython.core.error import UsageError
    from IPython.display import display

    if "-h" in arguments or "--help" in arguments:  # argparse's own would raise SystemExit
        _parser().print_help()
        return None
    statements, last_expression = _compiled(shell, cell)
    try:
        flags = _parser().parse_args(arguments)
        profiler = Profiler(flags.output, flags.rate, flags.mode)
        profiler._title = f"In [{shell.execution_count}]"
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


def _compiled(shell: Any, cell: str) -> tuple[CodeType, CodeType | None]:
    """The cell's statements, and the expression that it ends with, if any."""
    source = shell.transform_cell(cell)
    file = shell.compile.cache(source, shell.execution_count, raw_code=cell)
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
