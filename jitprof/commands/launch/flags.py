"""The flags of `jitprof run`.

Loading argparse takes about as long as starting Python, so it parses only the calls that need it:
help, mistakes and rare spellings.
"""

from jitprof.base.rates import DEFAULT_RATE, MODES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _seconds(text: str) -> float:
    from jitprof.commands.parsing import positive_seconds

    return positive_seconds(text)


def _switch(purpose: str) -> "dict[str, Any]":
    return {"action": "store_true", "default": False, "help": purpose}


_FLAGS: "dict[tuple[str, ...], dict[str, Any]]" = {
    ("-o", "--output"): {
        "metavar": "FILE",
        "help": "the recording; {pid} and {host} are filled in (default: SCRIPT.PID.jitprof)",
    },
    ("-r", "--rate"): {
        "metavar": "HZ",
        "type": int,
        "default": DEFAULT_RATE,
        "help": "samples per CPU second (default: %(default)s)",
    },
    ("-d", "--duration"): {
        "metavar": "SECONDS",
        "type": _seconds,
        "help": "end the recording after this long; the program runs on",
    },
    ("--mode",): {
        "choices": MODES,
        "default": "cpu",
        "help": "wall counts waiting too (default: %(default)s)",
    },
    ("--memory",): _switch("sample allocations too"),
    ("--subprocesses",): _switch(
        "record child processes too, each to FILE.PID unless FILE has {pid}"
    ),
    ("--keep-arguments",): _switch("record the program's arguments, which may hold secrets"),
    ("--no-source",): _switch("keep source text out of the recording"),
    ("--no-recompile",): _switch(
        "load functions from Numba's cache although they have no lines there"
    ),
    ("--no-listen",): _switch("open no channel for dump, top and attach"),
    ("--perf-map",): _switch("also name generated code in /tmp/perf-PID.map"),
    ("--jitdump",): {
        "metavar": "FOLDER",
        "help": "also write generated code to FOLDER/jit-PID.dump",
    },
    ("--open",): _switch("write the HTML report to FILE.html, and open it in a browser"),
    ("-q", "--quiet"): _switch("print no summary"),
}
_SPELLINGS = {spelling: names for names in _FLAGS for spelling in names}


def parse_flags(arguments: list[str]) -> "tuple[dict[str, Any], list[str]]":
    """Each flag's value, by argparse's name for it, and the program's part of the command line."""
    ours, theirs = split_at_program(arguments, _takes_value)
    return _read_plain(ours) or _read_any(ours), theirs


def _takes_value(flag: str) -> bool:
    return flag in _SPELLINGS and "action" not in _FLAGS[_SPELLINGS[flag]]


def _key(names: tuple[str, ...]) -> str:
    return names[-1].removeprefix("--").replace("-", "_")


def _read_plain(arguments: list[str]) -> "dict[str, Any] | None":
    values = {_key(names): flag.get("default") for names, flag in _FLAGS.items()}
    words = iter(arguments)
    for word in words:
        if word not in _SPELLINGS:
            return None
        names = _SPELLINGS[word]
        flag = _FLAGS[names]
        if not _takes_value(word):
            values[_key(names)] = True
            continue
        text = next(words, "-")
        if text.startswith("-") or text not in flag.get("choices", [text]):
            return None
        try:
            values[_key(names)] = flag.get("type", str)(text)
        except Exception:  # argparse will report it
            return None
    return values


def _read_any(arguments: list[str]) -> "dict[str, Any]":
    from jitprof.base.argument_parser import Parser

    parser = Parser(
        prog="jitprof run",
        usage="%(prog)s [options] (SCRIPT | COMMAND | -m MODULE | -c CODE) [ARGS...]",
        description="Run a Python program and record its profile. "
        "COMMAND is a Python program on PATH, such as pytest. "
        "Everything after the script, command, module or code belongs to the program.",
    )
    for names, flag in _FLAGS.items():
        parser.add_argument(*names, **flag)
    return vars(parser.parse_args(arguments))


def split_at_program(
    arguments: list[str], takes_value: "Callable[[str], bool]"
) -> tuple[list[str], list[str]]:
    """Our flags, and the rest. argparse would take flags and `--` from the program."""
    ours: list[str] = []
    rest = list(arguments)
    while rest and rest[0] not in ("-", "--") and rest[0].startswith("-"):
        if rest[0].startswith(("-m", "-c")):
            break
        flag = rest.pop(0)
        if flag.startswith("-q") and flag != "-q":  # A cluster, such as -qm.
            rest[:0] = ["-q", f"-{flag[2:]}"]
        elif takes_value(flag) and rest:
            ours += [flag, rest.pop(0)]
        else:
            ours.append(flag)
    return ours, rest
