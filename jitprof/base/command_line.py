"""The parts of a Python's command line. The launcher uses this, so it imports nothing."""


def is_resource_tracker(words: list[str]) -> bool:
    """Whether what follows `python` runs that of multiprocessing, or of a fork such as loky."""
    program = split(words)[1]
    return program[:1] == ["-c"] and ".resource_tracker import main" in program[1]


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
