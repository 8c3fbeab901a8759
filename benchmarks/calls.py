"""What a named frame adds to a call: trampolines, and a guest frame pushed and popped from C."""

import subprocess
import tempfile
from pathlib import Path

from common import build, median_and_margin, paired_ratios


def baseline_for(name: str) -> str:
    """The direct call with the same arguments and target."""
    return "direct call" if name.startswith("push") else name.replace("trampoline", "direct call")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = build("calls.c", Path(folder, "calls"))
        output = subprocess.run([program], stdout=subprocess.PIPE, text=True, check=True).stdout
    names, *rounds = (line.split("\t") for line in output.splitlines())
    times = {name: [float(row[place]) for row in rounds] for place, name in enumerate(names)}
    print(f"{'':30} {'ns':>6}   against the direct call")
    for name, values in times.items():
        ratio, margin = median_and_margin(paired_ratios(values, times[baseline_for(name)]))
        print(f"{name:30} {median_and_margin(values)[0]:6.2f}   {ratio:.2f} ± {margin:.2f}")


if __name__ == "__main__":
    main()
