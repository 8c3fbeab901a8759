"""Which Python function each of Numba's symbols stands for, and so what its code is called."""

import sys
from collections.abc import Sequence
from types import FunctionType

from jitprof.authoring.unwind.objects import ObjectFunction
from jitprof.base.labels import Label
from jitprof.runtimes.numba import mangling
from jitprof.runtimes.numba.identity import recorded_name
from jitprof.runtimes.numba.internals import is_numba_file
from jitprof.runtimes.numba.mangling import Path, Role

# The functions that Numba writes for a piece of the user's, by how their names start.
_GENERATED_BODIES = {
    "__numba_parfor_gufunc_": "<parallel loop>",
    "__numba_array_expr_": "<array expression>",
    "__numba_stencil_": "<stencil>",
}


def label_of(function: FunctionType, owner: object = None) -> Label:
    """A function's label, with its variant's tag. Its compile must have begun, to fix its values.

    `owner` is its dispatcher or callback. It may be left out while that is compiling.
    """
    label = _label_as_defined(function)
    return (
        label if is_numba_file(label.file) else label._replace(name=recorded_name(function, owner))
    )


def _label_as_defined(function: FunctionType) -> Label:
    code = function.__code__
    return Label(function.__qualname__, code.co_filename, code.co_firstlineno)


def part_of(owner: Label, part: str) -> Label:
    """The label of a piece that Numba has cut out of a function."""
    return owner._replace(name=f"{owner.name}.{part}")


def generated_body(name: str) -> str | None:
    """What to call a function of this name, if Numba wrote it for a piece of another."""
    return next((part for start, part in _GENERATED_BODIES.items() if name.startswith(start)), None)


class Catalog:
    """Labels code by the best evidence there is.

    That is the descriptor of a symbol that was compiled or loaded here. Callees that come inside a
    cached caller have none, and are matched by name with the functions that Numba was given.
    Failing that, there is only the symbol.
    """

    def __init__(self) -> None:
        self._by_symbol: dict[str, Label] = {}
        self._by_path: dict[Path, Label] = {}
        self._method_entries: set[str] = set()
        self._signatures: dict[str, str] = {}

    def add_function(self, function: FunctionType) -> None:
        """Note a function that Numba may have compiled, in this process or another."""
        path = mangling.path_of(function.__module__ or "<dynamic>", function.__qualname__)
        label = _label_as_defined(function)
        earlier = self._by_path.setdefault(path, label)
        # Two functions with one path cannot be told apart, and any lambda may have an unseen twin.
        if earlier != label or label.name.endswith("<lambda>"):
            self._by_path[path] = Label(
                label.name, label.file if label.file == earlier.file else None
            )

    def add_symbol(self, symbol: str, label: Label, signature: str | None = None) -> None:
        """Note what a symbol was compiled from, and for which argument types."""
        self._by_symbol[symbol] = label
        if signature:
            self._signatures[symbol] = signature

    def add_method_entry(self, symbol: str, method: Label, signature: str | None = None) -> None:
        """Note a function whose only job is to call a method of a jitclass."""
        self.add_symbol(symbol, method, signature)
        self._method_entries.add(symbol)

    def source_of(self, symbol: str) -> Label | None:
        """The Python function that a symbol was compiled from. None for wrappers and C code."""
        if label := self._by_symbol.get(symbol):
            return label
        path = mangling.path_in(symbol)
        if path is None or (path not in self._by_path and mangling.as_wrapper(symbol)):
            return None
        if part := generated_body(path[-1]):
            return Label(part)
        return self._by_path.get(path) or _guess(path)

    def signature_of(self, symbol: str) -> str | None:
        """The argument types of a function, or of the one that it wraps."""
        return self._signatures.get(self.innermost(symbol))

    def label_as_written(self, symbol: str) -> Label | None:
        """The label for a symbol's debug information, which is written before LLVM inlines."""
        source = self.source_of(self.innermost(symbol))
        if source is None:
            return None
        if wrapper := self._as_wrapper(symbol):
            return _wrapper_label(wrapper.role, source)
        # The entry of a field has no method to call.
        if symbol in self._method_entries and source.file:
            return _method_entry_label(source)
        return source

    def label(self, functions: Sequence[ObjectFunction]) -> list[Label]:
        """The `Labeler` for llvmlite's code."""
        for function in functions:
            self._adopt_bodies(function)
        return [self._label_function(function) for function in functions]

    def _adopt_bodies(self, function: ObjectFunction) -> None:
        """Give generated bodies of unknown origin to the first function that uses them."""
        for reference in function.references:
            if "__numba_" not in reference:
                continue
            symbol = self.innermost(reference)
            path = mangling.path_in(symbol)
            if symbol in self._by_symbol or not path or not (part := generated_body(path[-1])):
                continue
            if owner := self.source_of(function.symbol or ""):
                signature = self.signature_of(function.symbol or "")
                self.add_symbol(symbol, part_of(owner, part), signature)

    def _label_function(self, function: ObjectFunction) -> Label:
        label = function.symbol and self._label_code(function.symbol, function.references)
        if not (label and function.symbol):
            return function.plain_label()
        return label._replace(symbol=function.symbol, signature=self.signature_of(function.symbol))

    def _label_code(self, symbol: str, references: frozenset[str]) -> Label | None:
        source = self.source_of(self.innermost(symbol))
        if source is None:
            helper = mangling.helper_name(symbol)
            return Label(helper) if helper else None
        if wrapper := self._as_wrapper(symbol):
            if wrapper.wrapped not in references and wrapper.role is not Role.FINALIZER:
                # It no longer calls the function, so it has that function's code inlined.
                return self._label_code(wrapper.wrapped, references)
            return _wrapper_label(wrapper.role, source)
        if symbol in self._method_entries and source in map(self.source_of, references):
            return _method_entry_label(source)
        return source

    def _as_wrapper(self, symbol: str) -> mangling.Wrapper | None:
        # The functions of a package named cpython only look like wrappers.
        return None if self.source_of(symbol) else mangling.as_wrapper(symbol)

    def innermost(self, symbol: str) -> str:
        """The symbol of the function inside any wrappers."""
        while wrapper := self._as_wrapper(symbol):
            symbol = wrapper.wrapped
        return symbol


def _wrapper_label(role: Role, wrapped: Label) -> Label:
    # A loop can hold real work, and inlined copies besides the call.
    return Label(f"<{role.value} of {wrapped.name}>", plumbing=role is not Role.UFUNC_LOOP)


def _method_entry_label(method: Label) -> Label:
    return Label(f"<method entry of {method.name}>", plumbing=True)


def _guess(path: Path) -> Label:
    """A label from a path alone, which does not say where the module's name ends.

    There is no line: what the module holds under that name now may be a later definition.
    """
    parts = [mangling.unescape(part) for part in path]
    outermost = parts.index("<locals>") - 1 if "<locals>" in parts else len(parts) - 1
    for split in range(outermost, 0, -1):
        module = ".".join(parts[:split])
        if module in sys.modules:
            found = getattr(sys.modules[module], "__dict__", {}).get(parts[split])
            file = None
            if type(found) is FunctionType and found.__module__ == module:
                file = found.__code__.co_filename
            return Label(".".join(parts[split:]), file)
    return Label(".".join(parts[outermost:]))
