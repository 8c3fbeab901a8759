"""One file under two paths in recordings that are merged.

`python ./x.py` keeps the dot in its code's path, and `multiprocessing` drops it for the children.
A function that was sent by value has no path, unless this or an earlier recording gives its origin.
"""

from jitprof.base import paths
from jitprof.base.variants import plain_name
from jitprof.recording.contents import Contents, GeneratedCode, PythonCode
from jitprof.recording.source import CHANGED_KEY, SENT_FILE, changed_files
from jitprof.sources.cells import name_cells


class Spellings:
    """Gives each file the path that it has in the first recording to name it."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._origins: dict[tuple[str, int, bytes], str] = {}
        self._cells: dict[str, int] = {}

    def unify(self, contents: Contents) -> None:
        """Rewrite the paths in `contents` as earlier recordings spell them, and note new ones."""
        self._origins |= contents.origins
        if self._origins:
            contents.origins = self._origins
            _restore_files(contents)
        respelled = {
            file: first
            for file in _files_in(contents)
            if (first := self._first.get(paths.normal(file), file)) != file
        }
        if respelled:
            _respell(contents, respelled)
        for file in sorted(_files_in(contents)):
            self._first.setdefault(paths.normal(file), file)
        name_cells(contents, self._cells)


def _restore_files(contents: Contents) -> None:
    """Generated code has its files in its debug information, so those are restored by frame."""
    origins = contents.origins
    for number, code in contents.code.items():
        if isinstance(code, PythonCode) and code.file == SENT_FILE:
            file = origins.get((code.name, code.first_line, code.line_table), SENT_FILE)
            contents.code[number] = code._replace(file=file)
    for at, each in enumerate(contents.compiles):
        if each.file == SENT_FILE:
            file = origins.get((plain_name(each.name), each.first_line, b""), SENT_FILE)
            contents.compiles[at] = each._replace(file=file)


def _files_in(contents: Contents) -> set[str]:
    codes = contents.code.values()
    python = {code.file for code in codes if isinstance(code, PythonCode)}
    generated = {code.label.file or "" for code in codes if isinstance(code, GeneratedCode)}
    return (python | generated) - {""}


def _respell(contents: Contents, respelled: dict[str, str]) -> None:
    def new(file: str) -> str:
        return respelled.get(file, file)

    for number, code in contents.code.items():
        if isinstance(code, PythonCode):
            contents.code[number] = code._replace(file=new(code.file))
        elif isinstance(code, GeneratedCode) and code.label.file:
            label = code.label._replace(file=new(code.label.file))
            contents.code[number] = code._replace(label=label)
    contents.sources = {new(file): text for file, text in contents.sources.items()}
    contents.compiles = [each._replace(file=new(each.file)) for each in contents.compiles]
    if changed := changed_files(contents.info):
        contents.info[CHANGED_KEY] = "\0".join(map(new, sorted(changed)))
