"""`report` and each export, against `go tool pprof -top` on the same profile. Needs Go.

Each is timed as a user would wait for it, with Python's start and imports.
"""

import argparse
import os
import random
import shutil
import sys
import tempfile
from contextlib import chdir

from common import HERE, JITPROF, median_and_margin, ratio_text, time_of

FORMATS = "html", "firefox", "folded", "pprof", "pstats", "speedscope"
PEER = "go tool pprof -top"

MANY_STACKS = """
import random, sys, time
steps = []
for number in range(200):
    exec(f"def step{number}(left): return pick(steps)(left - 1) if left else sum(range(3000))")
    steps.append(globals()[f"step{number}"])
pick = random.choice
while time.process_time() < float(sys.argv[1]):
    pick(steps)(30)
"""
DEEP_STACKS = """
import json, sys, time
sys.setrecursionlimit(3000)
def descend(left):
    sorted(json.dumps(json.loads('{"left": [1.5, "a"]}')))
    if left:
        descend(left - 1)
while time.process_time() < float(sys.argv[1]):
    descend(1900)
"""


def compare(title: str, program: list[str], rounds: int) -> None:
    # Both sides get bytecode, as after an install.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    time_of([JITPROF, "run", "-q", "-o", "run.jitprof", *program])
    export = JITPROF, "export", "run.jitprof", "--force", "-f"
    time_of([*export, "pprof", "-o", "peer.pb.gz"], environment)
    commands = {
        PEER: [*PEER.split(), "peer.pb.gz"],
        "report": [JITPROF, "report", "run.jitprof"],
        **{name: [*export, name, "-o", "out"] for name in FORMATS},
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name in random.sample(list(commands), len(commands)):
            times[name].append(time_of(commands[name], environment)[0])
    print(title)
    for name, seconds in times.items():
        ratio = "" if name == PEER else f"{ratio_text(seconds, times[PEER])} times pprof's"
        print(f"  {name:20}{median_and_margin(seconds)[0]:6.2f} s   {ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", default="20", help="how long the two large programs run")
    parser.add_argument("--rounds", type=int, default=7)
    flags = parser.parse_args()
    if not shutil.which("go"):
        sys.exit("this needs Go, for `go tool pprof`")
    programs = {
        "Every stack differs, 30 deep": ["-c", MANY_STACKS, flags.seconds],
        "Recursion up to 1,900 deep": ["-c", DEEP_STACKS, flags.seconds],
        "examples/heat.py": [str(HERE.parent / "examples" / "heat.py")],
    }
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for title, program in programs.items():
            compare(title, program, flags.rounds)


if __name__ == "__main__":
    main()
