"""Asking LLVM why it left loops scalar, and what would change its mind."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from importlib.util import find_spec
from itertools import chain
from typing import NamedTuple

from jitprof.recording.modules import LARGEST_IR, Module
from jitprof.runtimes.table import IrEdit

_PROCESS = os.path.join(os.path.dirname(__file__), "replay_process.py")
_TIME_LIMIT_SECONDS = 20


class Verdict(NamedTuple):
    """What became of one loop."""

    obstacles: Sequence[str]
    """The relaxations that together make it better, none of which can be left out."""
    quality: Sequence[float]
    """As it is, and relaxed: 0 if it is scalar; else 1, plus its share of wide memory accesses."""
    remarks: Sequence[tuple[int, str]]
    """The vectorizer's reasons, each with its line."""


def replay(
    modules: Iterable[Module],
    edits_of: Callable[[Sequence[str]], Iterable[IrEdit]],
    loops: Sequence[Collection[int]],
) -> list[Verdict] | str:
    """A verdict for each loop of the first module's function, or else why there is none.

    A loop is given by its lines. The other modules are the function's callees.
    """
    modules = list(modules)
    irs = (each.ir() for each in modules)
    if not (own := next(irs, b"")):
        return "this function's IR was not recorded"
    # In a program that embeds Python, `sys.executable` can be that program.
    if not (
        os.path.basename(sys.executable).lower().startswith("python") and find_spec("llvmlite")
    ):
        return "llvmlite is not installed here"
    texts: dict[bytes, list[str]] = {}
    for text in filter(None, chain([own], irs)):
        if sum(map(len, texts)) + len(text) <= LARGEST_IR:
            texts[text] = text.decode("latin-1").split("\n")  # as llvmlite takes bytes
    request = {
        "path": sys.path,
        "symbol": modules[0].symbols[0],
        "cpu": modules[0].cpu,
        "features": modules[0].features,
        "modules": [(lines, list(edits_of(lines))) for lines in texts.values()],
        "loops": list(map(list, loops)),
    }
    try:
        answer = subprocess.run(
            [sys.executable, "-S", "-P", _PROCESS],
            input=json.dumps(request, default=str).encode(),
            capture_output=True,
            timeout=_TIME_LIMIT_SECONDS,
            check=True,
        )
        return [Verdict(**each) for each in json.loads(answer.stdout)]
    except subprocess.TimeoutExpired:
        return f"LLVM took over {_TIME_LIMIT_SECONDS} s to replay its IR"
    except (OSError, subprocess.CalledProcessError, ValueError):
        return "the llvmlite that is installed here cannot replay its IR"
