"""What `top` and `attach` share: the flags that say how to sample a running process."""

import argparse

from jitprof.base.argument_parser import Parser
from jitprof.base.rates import DEFAULT_RATE, MODES, check_rate
from jitprof.commands.parsing import positive_seconds, process_id
from jitprof.live.protocol import Option


def sampling_parser(command: str, description: str, duration_help: str) -> Parser:
    parser = Parser(prog=f"jitprof {command}", description=description)
    parser.add_argument("pid", metavar="PID", type=process_id, help="the process")
    parser.add_argument(
        "-d", "--duration", metavar="SECONDS", type=positive_seconds, help=duration_help
    )
    parser.add_argument(
        "-r",
        "--rate",
        metavar="HZ",
        type=int,
        default=DEFAULT_RATE,
        help="samples per CPU second, unless the process records itself (default: %(default)s)",
    )
    parser.add_argument(
        "--mode", choices=MODES, default="cpu", help="wall counts waiting too (default: cpu)"
    )
    return parser


def checked_options(flags: argparse.Namespace) -> Option:
    check_rate(flags.rate)
    return Option.WALL if flags.mode == "wall" else Option(0)
