"""Checks that the includes of native/ run one way. Run it from the checkout's root."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. A folder may include only itself and those before it.
LAYERS = [
    "include",
    "base",
    "trees",
    "binary",
    "arch",
    "os",
    "tables",
    "patch",
    "registry",
    "unwind",
    "trampolines",
    "verify",
    "sampling",
    "clocks",
    "heap",
    "recorder",
    "live",
    "api",
    "runtimes",
]
# Each runtime is a folder of its own, and may include only the others that are named here.
RUNTIMES_USE = {"cpython": {"gdb_jit"}, "perf_files": {"perf_export"}, "v8": {"perf_files"}}

_INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.+?)[">]', re.MULTILINE)


def may_include(source: Path, header: Path) -> bool:
    """Both paths count from native/."""
    own, other = source.parts, header.parts
    if own[0] == other[0] == "runtimes":
        return other[1] in {own[1], *RUNTIMES_USE.get(own[1], ())}
    return other[0] in LAYERS[: LAYERS.index(own[0]) + 1]


def faults(native: Path) -> Iterator[str]:
    for path in sorted(native.rglob("*.[chS]")):
        source = path.relative_to(native)
        if source.parts[0] not in LAYERS:
            yield f"{source}: it is in none of the layers"
            continue
        for header in map(Path, _INCLUDE.findall(path.read_text("utf-8"))):
            if ".." in header.parts:
                yield f"{source}: name {header} by its path from native/"
            elif (native / header).exists() and not may_include(source, header):
                yield f"{source}: it may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path("native"))) or None)
