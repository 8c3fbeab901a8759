"""What a process is called, and a root frame that says so."""

import re
import shlex
from collections.abc import Iterable
from functools import cache

from jitprof.base.paths import base_name, slashed
from jitprof.model.profile import Profile
from jitprof.model.stacks import Allocations, Frame, ProcessKey, Stack

_PYTHON = re.compile(r"pythonw?[\d.]*t?(\.exe)?")
# A recorded command need not quote the spaces in such a folder.
_FOLDER_OF_PYTHON = re.compile(r"^[A-Za-z]:/[^:]*?/(?=pythonw?[\d.]*t?\.exe )")
_LONGEST_PART = 64
_LONGEST_COMMAND_READ = 4096


def program_name(command: str | None) -> str:
    """A short name for a recorded command line, such as "worker.py", "-m pytest" or "-c"."""
    head = _FOLDER_OF_PYTHON.sub("", slashed((command or "")[:_LONGEST_COMMAND_READ]))
    try:
        words = shlex.split(head)
    except ValueError:
        words = head.split()
    if words[1:] and _PYTHON.fullmatch(base_name(words[0])):
        del words[0]
        while words and words[0].startswith("-") and words[0] not in ("-", "-c", "-m"):
            del words[: 2 if words[0] in ("-X", "-W") else 1]
    name = " ".join(words[:2]) if words[:1] == ["-m"] else "".join(words[:1])
    return base_name(name.rstrip("/"))[:_LONGEST_PART]


def worker_name(name: str | None) -> str:
    """The label of a Dask worker, whose command line says nothing; empty without a `name`."""
    return f"worker {name[:_LONGEST_PART]}" if name else ""


def under_processes(
    profile: Profile, rows: Iterable[Stack | Allocations], nodes: Iterable[int]
) -> list[int]:
    """Each of the folded `nodes` under a frame for the process of its row."""
    infos = {run.process: run.info for run in reversed(profile._runs)}
    has_hosts = len({process.host for process in infos}) > 1

    def root(process: ProcessKey) -> Frame:
        host = f" on {process.host[:_LONGEST_PART]}" if has_hosts and process.host else ""
        info = infos.get(process, {})
        if worker := worker_name(info.get("worker")):
            return Frame(f"{worker} (process {process.pid}{host})", "virtual")
        program = program_name(info.get("command"))
        return Frame(f"process {process.pid}{host}{f' ({program})' if program else ''}", "virtual")

    tree = profile._tree
    below = cache(lambda key: tree.rewrite(tree, lambda x: x, under=tree.add([root(key)])))
    return [below(ProcessKey(x._host, x.pid))[node] for x, node in zip(rows, nodes, strict=True)]
