"""A Python's command line and its script's folder. It imports little, for the launcher."""

import os
import sys


def is_resource_tracker(words: list[str]) -> bool:
    """Whether what follows `python` runs the resource tracker of multiprocessing or of loky."""
    return ".resource_tracker import main" in (code_of(words) or "")


def code_of(words: list[str]) -> str | None:
    """The code after `-c` in what follows `python`, or None if it runs something else."""
    program = split(words)[1]
    return program[1] if len(program) == 2 and program[0] == "-c" else None


def script_folder(script: str) -> str:
    """What Python puts first on `sys.path` when its `sys.argv[0]` is `script`."""
    if script in ("", "-", "-c", "-m"):
        return os.curdir
    return script if os.path.isdir(script) else os.path.dirname(os.path.realpath(script))


def unload_shadowing_modules(our_imports: set[str], folder: str) -> None:
    """Drop from `sys.modules` those of `our_imports` that also exist in the script's `folder`.

    Then the program's own types.py or struct.py loads, while jitprof keeps the standard ones.
    """
    if sys.flags.safe_path:
        return
    for name in our_imports:
        package = name.partition(".")[0]
        stem = os.path.join(folder, package)
        is_shadowing = os.path.isfile(f"{stem}.py") or os.path.isfile(f"{stem}/__init__.py")
        if is_shadowing and package in our_imports:
            del sys.modules[name]


def split(words: list[str]) -> tuple[list[str], list[str], list[str]]:
    """What follows `python`, as the interpreter's flags, the program and the program's arguments.

    Flags are unclustered: `-uX dev` gives `-u`, `-X` and `dev`. The program is `[SCRIPT]`,
    `["-m", MODULE]` or `["-c", CODE]`; it is empty for the interactive shell.
    """
    flags: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            after = list(rest)
            return flags, after[:1], after[1:]
        if word == "-" or not word.startswith("-"):
            return flags, [word], list(rest)
        if word.startswith("--"):
            flags += [word, next(rest, "")] if word == "--check-hash-based-pycs" else [word]
            continue
        for end, letter in enumerate(word[1:], start=2):
            if letter in "cm":
                return flags, [f"-{letter}", word[end:] or next(rest, "")], list(rest)
            flags.append(f"-{letter}")
            if letter in "WX":
                flags.append(word[end:] or next(rest, ""))
                break
    return flags, [], []
