"""The record of what a compiler knew of one function. docs/format.md describes it."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from jitprof.recording.format import U32, Fields, pack_text

LARGEST_IR = 2**21
"""In bytes, of one function. No more is recorded, and a reader inflates no more."""


class Module(NamedTuple):
    """One function, for one signature, as it was given to LLVM."""

    symbols: Sequence[str]
    """Its own, and then those of sampled wrappers around it."""
    callees: Sequence[str]
    file: str
    first_line: int
    signature: str
    variables: Mapping[str, str]
    """The type of each name that has only one, written as in a signature."""
    cpu: str
    features: str
    compressed_ir: bytes
    """Not yet optimized, and without the contents of its constants. It may be empty."""

    def ir(self) -> bytes:
        """Empty if there is none, or it is damaged or too large."""
        inflater = zlib.decompressobj()
        try:
            text = inflater.decompress(self.compressed_ir, LARGEST_IR)
        except zlib.error:
            return b""
        return text if inflater.eof else b""


def with_callees(
    modules: Mapping[str, Module], symbol: str, left_out: Iterable[str] = ()
) -> Iterator[Module]:
    """The module of `symbol` and those of all that it may call, nearest first.

    The search does not enter the callees that are `left_out`.
    """
    waiting, seen = [symbol], {symbol, *left_out}
    for each in waiting:
        if module := modules.get(each):
            yield module
            waiting += (callee for callee in module.callees if callee not in seen)
            seen.update(module.callees)


def module_payload(module: Module) -> bytes:
    """The payload of a MODULE record."""
    variables = module.variables
    lists = module.symbols, module.callees, list(variables), list(variables.values())
    texts = module.file, module.signature, module.cpu, module.features
    head = struct.pack("<i", module.first_line) + _packed(texts)
    tail = U32.pack(len(module.compressed_ir)) + module.compressed_ir
    return head + b"".join(U32.pack(len(each)) + _packed(each) for each in lists) + tail


def read_module(fields: Fields) -> Module:
    """Raises `MalformedError`."""
    (first_line,) = fields.numbers("i")
    file, signature, cpu, features = (fields.name() for _ in range(4))
    symbols, callees, names, types = (
        [fields.name() for _ in range(*fields.numbers("I"))] for _ in range(4)
    )
    variables = dict(zip(names, types, strict=False))
    return Module(
        symbols, callees, file, first_line, signature, variables, cpu, features, fields.blob()
    )


def _packed(texts: Iterable[str]) -> bytes:
    return b"".join(map(pack_text, texts))
