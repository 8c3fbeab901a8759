"""Prints every ratio for the profiler's own cost, as docs/performance.md has them."""

import subprocess
import sys

from common import HERE

# Each has a process of its own, so that none inherits another's threads or memory.
for benchmark in (
    *("unwind", "handler", "overhead", "startup", "threads", "reports", "reading", "call_tree"),
    *("numba_cost", "memory", "runtimes"),
):
    print(f"\n== {benchmark}", flush=True)
    subprocess.run([sys.executable, HERE / f"{benchmark}.py"], check=True)
