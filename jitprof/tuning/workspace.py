"""The folder through which a parent and its children pass their work."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jitprof.tuning.definitions import Definition


def load(path: Path) -> Any:
    """What `save` wrote. The folder is this user's alone."""
    return pickle.loads(path.read_bytes())


def save(path: Path, value: object) -> None:
    """Whole or not at all."""
    (draft := path.with_name("draft")).write_bytes(pickle.dumps(value))
    draft.replace(path)


def source_files(definitions: Sequence[Definition], folder: Path) -> list[str]:
    """A file for each, with its text on its own lines. Numba's cache and jitprof read those."""
    folder.mkdir(exist_ok=True)
    files = [folder / f"kernel{at}.py" for at in range(len(definitions))]
    for file, each in zip(files, definitions, strict=True):
        before = [""] * (each.first_line - 1)
        before[-1:] = ["if 1:"] if each.text[0].isspace() else before[-1:]
        text = "\n".join([*before, each.text, ""])
        if not file.exists() or file.read_text("utf-8") != text:
            file.write_text(text, "utf-8")
    return list(map(str, files))
