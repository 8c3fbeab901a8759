"""What starting short threads costs under `jitprof run`, and what the recorder's thread takes."""

import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import chdir
from pathlib import Path

ROUNDS = 7
SHORT_THREADS = 3000


def start_threads(idle: str) -> float:
    """The process's CPU time for the short threads, beside so many that sleep."""
    threading.stack_size(128 << 10)
    for _ in range(int(idle)):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    time.sleep(0.1)
    began = time.process_time()
    for _ in range(SHORT_THREADS):
        thread = threading.Thread(target=sum, args=[range(3000)])
        thread.start()
        thread.join()
    return time.process_time() - began


def recorders_share() -> float:
    """Of a core, in per cent, while one thread computes."""
    tasks = Path("/proc/self/task").iterdir()
    (recorder,) = (task for task in tasks if (task / "comm").read_text() == "jitprof\n")

    def used_after(seconds: float) -> int:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            sum(range(100_000))
        return int((recorder / "schedstat").read_text().split()[0])

    before = used_after(0.3)
    return (used_after(1) - before) / 1e7


def main() -> None:
    from common import JITPROF, median_and_margin, ratio_text

    ways = {"plain": [sys.executable], "profiled": [JITPROF, "run", "-q"]}

    def measure(way: str, *arguments: str) -> float:
        return float(subprocess.check_output([*ways[way], __file__, *arguments]))

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for idle in "0", "1000":
            times: dict[str, list[float]] = {way: [] for way in ways}
            for _ in range(ROUNDS):
                for way in random.sample(list(ways), len(ways)):
                    times[way].append(measure(way, "start_threads", idle))
            ratio = ratio_text(times["profiled"], times["plain"])
            print(f"Short threads beside {idle} that sleep: {ratio} times the CPU time")
        shares = [measure("profiled", "recorders_share") for _ in range(ROUNDS)]
    print("The recorder's thread: {:.2f}% ± {:.2f} of a core".format(*median_and_margin(shares)))


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:])) if sys.argv[1:] else main()
