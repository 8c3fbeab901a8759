"""Finding the files of functions that cloudpickle has sent by value, and so without their file."""

import sys
from collections.abc import Collection, Iterable, Mapping

from jitprof.recording.source import SENT_FILE, written_in
from jitprof.sources.freshness import CodeKey, code_in, code_key, code_keys_in, with_nested
from jitprof.sources.reading import own_attributes


def files_of(sent: Collection[CodeKey], texts: Mapping[str, str]) -> dict[CodeKey, str]:
    """The file of each function that just one file of this process defines, by name and lines.

    Functions that modules still hold come first, since a notebook keeps the text of cells that have
    been run again. `texts`, by file, are searched for the rest.
    """
    found = _matches(sent, _held_by_modules({name.partition(".")[0] for name, _, _ in sent}))
    if rest := [each for each in sent if each not in found]:
        # Compiling is slow, and a long session has many cells.
        words = {written_in(name).rpartition(".")[2].strip("<>") for name, _, _ in rest}
        words |= {"for"} if words & {"genexpr", "listcomp", "setcomp", "dictcomp"} else set()
        likely = {file: text for file, text in texts.items() if any(x in text for x in words)}
        defined = ((file, each) for file, text in likely.items() for each in code_keys_in(text))
        found |= _matches(rest, defined)
    return {
        key: _latest(files, texts) for key, files in found.items() if _is_one_text(files, texts)
    }


def _held_by_modules(names: Collection[str]) -> Iterable[tuple[str, CodeKey]]:
    for module in list(sys.modules.values()):
        namespace = own_attributes(module)
        for name in filter(namespace.__contains__, names):
            for code in with_nested(code_in(namespace.get(name))):
                if code.co_filename != SENT_FILE:
                    yield code.co_filename, code_key(code)


def _matches(
    sent: Iterable[CodeKey], defined: Iterable[tuple[str, CodeKey]]
) -> dict[CodeKey, set[str]]:
    files: dict[CodeKey, set[str]] = {}
    for file, (name, first_line, line_table) in defined:
        for key in (name, first_line, line_table), (name, first_line, b""):  # compiled, it has none
            files.setdefault(key, set()).add(file)
    found = {key: files.get((written_in(key[0]), key[1], key[2])) for key in sent}
    return {key: each for key, each in found.items() if each}


def _is_one_text(files: set[str], texts: Mapping[str, str]) -> bool:
    return len({texts.get(file, file) for file in files}) == 1


def _latest(files: set[str], texts: Mapping[str, str]) -> str:
    return next((file for file in reversed(list(texts)) if file in files), min(files))
