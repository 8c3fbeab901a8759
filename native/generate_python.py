"""Writes the files of the package that would otherwise repeat the headers or the public names.

Every build runs this first. By hand, run `python native/generate_python.py` in the checkout.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from build_binding import BOUND_HEADERS, declarations
from pycparser import CParser, c_ast

# These enums become classes, whose members lose a prefix. Any other becomes plain constants.
_CLASSES = {
    "jp_tag": ("Tag(enum.IntEnum)", "JP_TAG_"),
    "jp_gap": ("Gap(enum.IntEnum)", "JP_GAP_"),
    "jp_verb": ("Verb(enum.IntEnum)", "JP_"),
    "jp_status": ("Status(enum.IntEnum)", "JP_"),
    "jp_stream_option": ("Option(enum.IntFlag)", "JP_OPTION_"),
}
# Limits that any layer may need, and the files that define them.
_LIMITS = {
    "JP_DEFAULT_RATE": "recorder/recorder.h",
    "JP_HIGHEST_RATE": "recorder/recorder.h",
    "LARGEST_CIE": "tables/cfi/entries.c",
}
_STRUCT_CODES = {"uint32_t": "I", "uint64_t": "Q"}
_INTEGERS = [f"{u}int{size}_t" for u in ("", "u") for size in (8, 16, 32, 64, "ptr")] + ["size_t"]
_SCALARS = {"void": "None", "bool": "bool", "float": "float", "double": "float"}
_DEFINE = re.compile(r'^#define (\w+) (".*"|\d\w*|UINT64_MAX)', re.MULTILINE)


def parse(*headers: str) -> list[c_ast.Node]:
    text = re.sub(r"(?s)/\*.*?\*/", "", "".join(map(declarations, headers)))
    known = [*_INTEGERS, "bool"]
    return CParser().parse(f"typedef int {', '.join(known)};{text}").ext[len(known) :]


def _literal(text: str) -> int | bytes:
    if text.startswith('"'):
        return ast.literal_eval(f"b{text}")
    return 2**64 - 1 if text == "UINT64_MAX" else int(text.rstrip("uUlL"), 0)


def _members(enum: c_ast.Enum) -> Iterator[tuple[str, int | bytes]]:
    """Those whose value is an expression are left out, with any that count on from them."""
    value = -1
    for member in enum.values.enumerators:
        if member.value is None:
            value = None if value is None else value + 1
        else:
            value = _literal(member.value.value) if type(member.value) is c_ast.Constant else None
        if value is not None:
            yield member.name, value


def constants(header: str) -> Iterator[str]:
    """A header's literal macros, enums and tables of names, and its unpadded structures."""
    yield "import enum\nimport struct\n"
    for name, text in _DEFINE.findall(Path("native", header).read_text("utf-8")):
        yield f"{name.removeprefix('JP_')} = {_literal(text)!r}"
    for node in parse(header):
        if isinstance(node.type, c_ast.Enum):
            title, prefix = _CLASSES.get(node.type.name, (None, "JP_"))
            if title:
                yield f"class {title}:"
            for name, value in _members(node.type):
                yield f"{'    ' if title else ''}{name.removeprefix(prefix)} = {value}"
        elif isinstance(node.type, c_ast.ArrayDecl):  # its rows must be in order, with no holes
            texts = tuple(ast.literal_eval(row.expr.value) for row in node.init.exprs)
            yield f"{node.name.removeprefix('JP_')} = {texts}"
        elif isinstance(node, c_ast.Typedef):
            codes = "".join(_STRUCT_CODES[x.type.type.names[0]] for x in node.type.type.decls)
            yield f'{node.name.removeprefix("jp_").upper()} = struct.Struct("<{codes}")'


def limits() -> Iterator[str]:
    """The launcher waits for this module, so it imports nothing."""
    for name, source in _LIMITS.items():
        (value,) = re.findall(
            rf"\b{name} = (\d+) ?[,}}]", Path("native", source).read_text("utf-8")
        )
        yield f"{name.removeprefix('JP_')} = {value}"


def binding_stub() -> Iterator[str]:
    """The types of `jitprof._native`. Any pointer is a `CData`."""
    nodes = parse(*BOUND_HEADERS)
    typedefs = {node.name: node.type for node in nodes if isinstance(node, c_ast.Typedef)}

    def annotation(node: c_ast.Node, is_parameter: bool = False) -> str:
        match node:
            case c_ast.PtrDecl(
                type=c_ast.TypeDecl(
                    quals=["const"], type=c_ast.IdentifierType(names=["char" | "uint8_t" | "void"])
                )
            ) if is_parameter:
                return "bytes | FFI.CData"
            case c_ast.PtrDecl() | c_ast.ArrayDecl():
                return "FFI.CData"
            case c_ast.TypeDecl(type=c_ast.Struct()):
                return node.declname
            case c_ast.TypeDecl(type=c_ast.IdentifierType(names=[name])):
                return annotation(typedefs[name]) if name in typedefs else _SCALARS.get(name, "int")
        return "int"

    yield "from cffi import FFI\n\nffi: FFI\nlib: Library\n"
    for name, node in typedefs.items():
        if fields := getattr(node.type, "decls", None):
            yield f"class {name}:"
            yield from (f"    {field.name}: {annotation(field.type)}" for field in fields)
    yield "class Library(FFI.CData):  # type: ignore[misc]"  # the base is for `ffi.addressof`
    for node in nodes:
        if isinstance(node, c_ast.Typedef) or node.name is None:
            enum = node.type.type if node.name else node.type
            if isinstance(enum, c_ast.Enum):
                yield from (f"    {member.name}: int" for member in enum.values.enumerators)
        elif isinstance(node.type, c_ast.FuncDecl):
            named = [each for each in node.type.args.params if each.name]  # `void` has no name
            typed = "".join(f"{x.name}_: {annotation(x.type, True)}, " for x in named)
            yield f"    def {node.name}(self, {typed}/) -> {annotation(node.type.type)}: ..."
        else:
            yield f"    {node.name}: {annotation(node.type)}"


def public_stub() -> Iterator[str]:
    """The names that `jitprof` imports lazily, where type checkers and editors can see them."""
    for node in ast.parse(Path("jitprof/__init__.py").read_text("utf-8")).body:
        match node:
            case ast.Assign(targets=[ast.Name("_PUBLIC")]):
                for module, names in ast.literal_eval(node.value).items():
                    yield from (f"from {module} import {name} as {name}" for name in names)


def generate() -> None:
    """A file that is up to date is left alone, so that its bytecode stays valid."""
    for name, lines in {
        "base/core_limits.py": limits(),
        "recording/constants.py": constants("base/format.h"),
        "live/protocol.py": constants("live/protocol.h"),
        "_native.pyi": binding_stub(),
        "__init__.pyi": public_stub(),
    }.items():
        path = Path("jitprof", name)
        text = "\n".join(["# Generated by native/generate_python.py. Do not edit.", *lines, ""])
        if not path.exists() or path.read_text("utf-8") != text:
            path.write_text(text, "utf-8")


if __name__ == "__main__":
    generate()
