"""Checks that the Windows build's C keeps to what Microsoft's compiler takes, as far as Clang can.

msvc_dialect.py PYTHON_FOLDER
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, "native")
from targets import CORE_DEFINES, Target

PRELUDE = Path(".ci/msvc_dialect.h")
CLANG = ["clang", "--target=x86_64-w64-mingw32", "-std=c11", "-fms-extensions", "-D_UCRT"]
REFUSED = ["gnu", "vla", "pointer-arith", "c2x-extensions", "implicit-function-declaration"]
STRICT = ["-fsyntax-only", *(f"-Werror={kind}" for kind in REFUSED)]
INCLUDE = re.compile(r"^# *include <(?!internal/)(.*)>", re.MULTILINE)
COMPILERS_WORD = re.compile(r"\b__[a-z]\w*")
KNOWN_TO_MSVC = {"__declspec", "__forceinline", "__func__", "__pragma", "__rdtsc", "__stdcall"}
# Such a file has branches that MSVC never reads, so it is left to Clang and the prelude.
TESTS_THE_TARGET = re.compile(r"^# *(if|elif).*(_MSC_VER|AARCH64|aarch64)", re.MULTILINE)
FOR_LINUX = re.compile(r"^#ifdef JP_ON_LINUX\b.*?^#(?=e|if)", re.MULTILINE | re.DOTALL)


def gnu_words(path: str) -> list[str]:
    """In all but Linux's branches: Clang sees only those for one version and build of CPython."""
    text = FOR_LINUX.sub("#", Path(path).read_text())
    if TESTS_THE_TARGET.search(text):
        return []
    code = re.sub(r'/\*.*?\*/|"(\\.|[^"\\\n])*"', "", text, flags=re.DOTALL)
    words = set(COMPILERS_WORD.findall(code)) - KNOWN_TO_MSVC
    return [f"{path}: MSVC has no {word}" for word in sorted(words)]


def faults(sources: list[str], flags: list[str], folder: str) -> list[str]:
    header = f"{folder}/prelude.pch"
    subprocess.run([*CLANG, *flags, "-w", "-x", "c-header", PRELUDE, "-o", header], check=True)
    for gnu_only in ("intrin.h", "immintrin.h"):
        Path(folder, gnu_only).touch()
    includes = ["-include-pch", header, "-Inative", f"-I{folder}"]
    check = [*CLANG, *flags, *STRICT, *includes, "-H", *sources]
    result = subprocess.run(check, capture_output=True, text=True, check=False)
    said = result.stderr.splitlines()
    opened = {line.split()[1] for line in said if re.match(r"\.+ native/", line)}
    allowed = INCLUDE.findall(PRELUDE.read_text())
    paths = sorted({*sources, *opened})
    foreign = [
        f"{path}: <{name}> is not in {PRELUDE}"
        for path in paths
        for name in INCLUDE.findall(Path(path).read_text())
        if name not in allowed
    ]
    foreign += [fault for path in paths for fault in gnu_words(path)]
    errors = [line for line in said if "error:" in line] or ["clang failed"]
    return foreign + (errors if result.returncode else [])


def main(python: str) -> None:
    target = Target("windows", "x86_64")
    core = set(target.core_sources())
    for_windows = {each for each in core if "windows" in each}
    with_python = ["-DWITH_PYTHON", "-DWITH_WINDOWS", "-DMS_WIN64", f"-isystem{python}/include"]
    with tempfile.TemporaryDirectory() as folder:
        found = [
            *faults(sorted(core - for_windows), CORE_DEFINES, folder),
            *faults(sorted(for_windows), [*CORE_DEFINES, "-DWITH_WINDOWS"], folder),
            *faults(target.module_sources() + target.trees_sources(), with_python, folder),
        ]
    sys.exit("\n".join(dict.fromkeys(found)) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
