"""Keeping each function's LLVM IR and its variables' types, for the recordings that sample it."""

import copy
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from jitprof.base.labels import Label
from jitprof.recording.modules import LARGEST_IR, Module, with_callees
from jitprof.runtimes.numba.catalog import Catalog
from jitprof.runtimes.numba.internals import core, is_numba_file
from jitprof.runtimes.numba.signatures import variable_type_text

# LLVM inlines nothing this large, so it has no part in a caller's loops.
_LARGEST_BUILTIN = 2**17
# Numba names a constant after its text.
_CONSTANT = re.compile(rb'@"\.(?:const|bytes)[^"]*"')
# A string that is a constant argument is part of the callee's symbol.
_LITERAL = re.compile(r"Literal_5b(?:str|bytes)[\w$]*")

known: dict[str, Module] = {}
"""By symbol. Like Numba's own code, they are never freed."""


def variables_of(lowerer: Any) -> dict[str, str]:
    """The types of a function's locals, and of the globals that it reads."""
    function_ir, typemap = lowerer.func_ir, lowerer.fndesc.typemap or {}
    if is_numba_file(function_ir.loc.filename):
        return {}
    ir = core("ir")
    names = [(name, name.partition(".")[0]) for name in typemap if not name.startswith("arg.")]
    for block in function_ir.blocks.values():
        loads = (
            x for x in block.find_insts(ir.Assign) if isinstance(x.value, ir.Global | ir.FreeVar)
        )
        names += ((each.target.name, each.value.name) for each in loads)
    types = defaultdict[str, list[Any]](list)
    for variable, name in names:
        if name.isidentifier() and variable in typemap:
            types[name].append(typemap[variable])
    found = {name: variable_type_text(each) for name, each in types.items()}
    return {name: text for name, text in found.items() if text}


def keep(
    library: Any, module: Any, symbol: str, label: Label, variables: Mapping[str, str]
) -> None:
    """`module` is a stand-in from `with_line_tables`, which defines `symbol`."""
    bare = copy.copy(module)
    bare.globals = {name: _without_contents(each) for name, each in module.globals.items()}
    text = str(bare).encode(errors="surrogateescape")
    is_kept = len(text) <= (_LARGEST_BUILTIN if is_numba_file(label.file) else LARGEST_IR)
    codegen = library.codegen
    vars(library).setdefault("_jitprof_symbols", []).append(symbol)
    known[symbol] = Module(
        symbols=(symbol,),
        callees=[name for name in module.globals if name in known],
        file=label.file or "",
        first_line=label.first_line or 0,
        signature=label.signature or "",
        variables=variables,
        cpu=codegen._get_host_cpu_name(),
        features=codegen._tm_features,
        compressed_ir=zlib.compress(text, 1) if is_kept else b"",
    )


def for_recording(catalog: Catalog, sampled: Collection[str], hot: Collection[str]) -> list[Module]:
    """The modules behind the symbols of `sampled` code. Only what the `hot` ones need has IR."""
    symbols: defaultdict[str, set[str]] = defaultdict(set)
    with_ir: set[str] = set()
    for symbol in sampled:
        own = catalog.innermost(symbol)
        reached = [each.symbols[0] for each in with_callees(known, own)]
        with_ir.update(reached if symbol in hot else ())
        for each in reached:
            is_alias = each == own and symbol != _without_literals(own)
            symbols[each].update([symbol] if is_alias else ())
    return [
        known[symbol]._replace(
            symbols=(_without_literals(symbol), *sorted(wrappers)),
            callees=list(map(_without_literals, known[symbol].callees)),
            features=known[symbol].features if {symbol, *wrappers}.intersection(hot) else "",
            compressed_ir=_without_texts(known[symbol].ir()) if symbol in with_ir else b"",
        )
        for symbol, wrappers in symbols.items()
        if symbol in with_ir or known[symbol].variables
    ]


def in_library(library: Any) -> list[Module]:
    """Those of the functions that a Numba `CodeLibrary` defines, and of all that they call."""
    found = (with_callees(known, each) for each in vars(library).get("_jitprof_symbols", ()))
    return list({module.symbols[0]: module for each in found for module in each}.values())


def _without_contents(value: Any) -> Any:
    """A variable becomes a declaration. Its contents are the program's data, and may be secret."""
    if not hasattr(value, "initializer"):
        return value
    kind = "constant" if value.global_constant else "global"
    return f"{value.get_reference()} = external {kind} {value.value_type}"


def _without_texts(ir: bytes) -> bytes:
    numbers: dict[bytes, int] = {}
    prefix = zlib.crc32(ir)  # so that no other module has the same names

    def numbered(name: re.Match[bytes]) -> bytes:
        return b"@constant.%d.%d" % (prefix, numbers.setdefault(name[0], len(numbers)))

    text = _without_literals(_CONSTANT.sub(numbered, ir).decode("latin-1"))
    return zlib.compress(text.encode("latin-1")) if ir else b""


def _without_literals(text: str) -> str:
    return _LITERAL.sub(lambda found: f"Literal{zlib.crc32(found[0].encode())}", text)
