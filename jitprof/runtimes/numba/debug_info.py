"""Line tables for what Numba compiles, on the same machine code as without them.

Numba's own debug info changes the code, so none of it is used. Lowering is only watched. As each
finished module goes to LLVM, its text gains line tables; if that fails, it goes as it was.
"""

import sys
import weakref
from collections.abc import Callable
from typing import Any

from jitprof import runtimes
from jitprof.base.labels import Label
from jitprof.core.hooks import After, attempt, observe
from jitprof.errors import warn_on_failure
from jitprof.runtimes.numba import ahead_of_time, dropped_locations, modules, statements
from jitprof.runtimes.numba.catalog import Catalog
from jitprof.runtimes.numba.internals import MISMATCH, core
from jitprof.runtimes.numba.line_tables import (
    PRODUCER,
    Origins,
    Place,
    Subprogram,
    with_line_tables,
)
from jitprof.runtimes.numba.statements import Statements

_GLUE = "<glue>"
_GENERATED = "<generated>"

_libraries_with_lines: "weakref.WeakSet[Any]" = weakref.WeakSet()


def install(catalog: Catalog) -> None:
    """Requires cache.py's hooks, which keep code that has lines out of the user's cache."""
    codegen = core("codegen")
    writer = _LineWriter(catalog, codegen.JITCodeLibrary)
    library = codegen.CPUCodeLibrary
    observe(library, "_finalize_final_module", writer.on_library_complete, MISMATCH)
    attempt(library, "add_ir_module", writer.add_with_lines, MISMATCH)
    attempt(library, "add_linking_library", writer.link_without_lines, MISMATCH)
    observe(library, "_optimize_functions", writer.on_function_passes, MISMATCH)
    statements.install()
    lowerer = core("lowering").BaseLower
    observe(lowerer, "post_lower", writer.on_function_end, MISMATCH)
    # Last, because nothing gets lines without it.
    observe(lowerer, "pre_lower", writer.on_function, MISMATCH)


def has_our_lines(library: Any) -> bool:
    """Whether a Numba `CodeLibrary`, or any that is linked into it, has lines from these hooks."""
    # Only complete libraries are linked, and those were marked for their own links.
    linked = getattr(library, "_linking_libraries", ())
    return any(each in _libraries_with_lines for each in (library, *linked))


class _LineWriter:
    def __init__(self, catalog: Catalog, jit_library: type) -> None:
        self._catalog = catalog
        self._jit_library = jit_library
        self._symbols_with_lines: set[str] = set()
        self._loaded: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        """By symbol, the libraries that came from a cache with lines in some of their code."""
        self._origins: dict[str, Origins] = {}
        """Of the module on its way to LLVM. Numba's compiler lock allows only one."""

    def on_function(self, lowerer: Any) -> None:
        if not isinstance(lowerer.library, self._jit_library):
            return
        # A generator has two functions in its module, and the choice for the first holds for both.
        wanted = runtimes.wants_lines() and not lowerer.context.enable_debuginfo
        functions = _notes(lowerer.library).setdefault(lowerer.module, {} if wanted else None)
        if functions is not None:
            functions[lowerer.builder.function.name] = Statements(lowerer)

    def on_function_end(self, lowerer: Any) -> None:
        if isinstance(lowerer.library, self._jit_library):
            functions = _notes(lowerer.library).get(lowerer.module) or {}
            if lowered := functions.get(lowerer.builder.function.name):
                lowered.stop()

    def add_with_lines(self, add: Callable[..., None], library: Any, ir_module: Any) -> bool:
        if not isinstance(library, self._jit_library):
            return False
        lowered = _notes(library).pop(ir_module, None) or {}
        subprograms = self._subprograms_in(ir_module, lowered)
        if not subprograms or "llvm.dbg.cu" in ir_module.namedmetadata or not _is_valid(ir_module):
            return False
        stand_in, self._origins = with_line_tables(ir_module, subprograms)
        try:
            add(library, stand_in)
        finally:
            self._origins = {}
        _libraries_with_lines.add(library)
        self._symbols_with_lines.update(subprograms)
        with warn_on_failure(MISMATCH):
            for symbol in lowered.keys() & subprograms.keys():
                label = self._catalog.source_of(symbol) or Label(symbol)
                label = label._replace(signature=self._catalog.signature_of(symbol))
                modules.keep(library, stand_in, symbol, label, lowered[symbol].variables)
        return True

    def on_function_passes(self, library: Any, module: Any) -> After | None:
        if not self._origins:
            return None
        return dropped_locations.keep_through_passes(module, self._origins)

    def link_without_lines(self, link: Callable[..., None], linker: Any, /, library: Any) -> bool:
        if isinstance(linker, self._jit_library) or not has_our_lines(library):
            return False
        link(linker, ahead_of_time.without_lines(library))
        return True

    def on_library_complete(self, library: Any) -> None:
        if has_our_lines(library):
            _libraries_with_lines.add(library)
        elif PRODUCER.encode() in (getattr(library, "_compiled_object", None) or b""):
            _libraries_with_lines.add(library)
            for function in library._shared_module.functions:
                if not function.is_declaration:
                    self._loaded[function.name] = library

    def _subprograms_in(self, module: Any, lowered: dict[str, Statements]) -> dict[str, Subprogram]:
        """Helpers such as destructors get none, and so take their caller's line when inlined."""
        subprograms = {}
        for function in module.functions:
            symbol = function.name
            if not function.blocks:
                continue
            if symbol not in lowered:
                # A wrapper has lines if and only if its function has. If they differed,
                # inlining would leave that function's code under a false name or with no lines.
                wrapped = self._catalog.innermost(symbol)
                if wrapped == symbol or not (wrapped in lowered or self._has_lines(wrapped)):
                    continue
            if label := self._catalog.label_as_written(symbol):
                subprograms[symbol] = _subprogram(label, lowered.get(symbol))
        return subprograms

    def _has_lines(self, symbol: str) -> bool:
        if library := self._loaded.pop(symbol, None):
            text = str(library._shared_module.get_function(symbol))
            if " !dbg " in text.partition("{\n")[0]:
                self._symbols_with_lines.add(symbol)
        return symbol in self._symbols_with_lines


def _notes(library: Any) -> dict[Any, dict[str, Statements] | None]:
    """The functions of each module that is being lowered, or None if it gets no lines.

    They are on the library, to go with it if the compile fails. They must not be on the module:
    for a `raise` with arguments, Numba 0.60 pickles all that it holds into the compiled code.
    """
    notes: dict[Any, dict[str, Statements] | None] = vars(library).setdefault("_jitprof_notes", {})
    return notes


def _subprogram(label: Label, lowered: Statements | None) -> Subprogram:
    start = Place(_GLUE if label.plumbing else label.file or _GENERATED, label.first_line or 0)
    # Code with no file, such as the entry of a jitclass's method, has only a template's lines.
    if lowered is None or not (label.file or lowered.origin):
        return Subprogram(label.name, start, start, _nowhere)
    return Subprogram(label.name, start, lowered.origin or start, lowered.place_of)


def _nowhere(instruction: object) -> None:
    return None


def _is_valid(module: Any) -> bool:
    """Invalid IR, from an intrinsic say, is an exception. With debug info, LLVM would abort."""
    llvm = sys.modules["llvmlite.binding"]
    text = core("cgutils").normalize_ir_text(str(module))
    try:
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as parsed:
            parsed.verify()
    except RuntimeError:
        return False
    return True
