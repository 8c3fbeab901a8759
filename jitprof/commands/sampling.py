"""What `top` and `attach` share: the flags that say how to sample a running process."""

import argparse

from jitprof.base.argument_parser import Parser
from jitprof.base.rates import DEFAULT_RATE, MODES, check_rate
from jitprof.commands.parsing import positive_seconds, process_id
from jitprof.live.protocol import Option


def sampling_parser(command: str, description: str, duration_help: str) -> Parser:
    """A parser with PID, `--duration`, `--rate` and `--mode`."""
    parser = Parser(prog=f"jitprof {command}", description=description)
    add = parser.add_argument
    add("pid", metavar="PID", type=process_id, help="the process")
    add("-d", "--duration", metavar="SECONDS", type=positive_seconds, help=duration_help)
    purpose = "samples per CPU second, unless the process records itself (default: %(default)s)"
    add("-r", "--rate", metavar="HZ", type=int, default=DEFAULT_RATE, help=purpose)
    add("--mode", choices=MODES, default="cpu", help="wall counts waiting too (default: cpu)")
    return parser


def checked_options(flags: argparse.Namespace) -> Option:
    """The stream's options for those flags. Raises `UsageError` for a bad rate."""
    check_rate(flags.rate)
    return Option.WALL if flags.mode == "wall" else Option(0)
