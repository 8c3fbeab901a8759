"""Changing parts of a function's text, and keeping the comments and layout of the rest."""

import ast
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from jitprof.analysis.syntax.kernel import Kernel, SourceLoop

Swaps = Mapping[Any, str]
"""New text for expressions and statements of a kernel's tree. That of a statement is unindented."""
_MOVED = "\0"
"""Stands for a statement that is now part of another, with its comments."""
_PREFIX_LINES = 3


class UnsupportedError(Exception):
    """A rewrite has met code that it cannot change."""


class Versions(str):
    """The text of an `if` whose `else` has the original statements."""


class Editor:
    """The analysis is of Python's own tree, so this finds LibCST's nodes by position."""

    def __init__(self, text: str, first_line: int, kernel: Kernel) -> None:
        self._lines, self._first_line = text.split("\n"), first_line
        first = kernel.tree.body[0]
        self._indent = self._line(first.lineno)[kernel.tree.col_offset : first.col_offset]
        if first.lineno == kernel.tree.lineno or self._indent.strip():
            raise UnsupportedError
        # LibCST indents new blocks like the first one that it sees.
        prefix = f"if 1:\n{self._indent}pass\n{'if 1:' if kernel.tree.col_offset else ''}\n"
        wrapper = MetadataWrapper(cst.parse_module(f"{prefix}{text}\n"))
        self._module = wrapper.module
        self._statements: dict[int, cst.CSTNode] = {}
        self._expressions: dict[tuple[int, ...], cst.CSTNode] = {}
        for node, span in wrapper.resolve(PositionProvider).items():
            start, end = (
                each.line + first_line - 1 - _PREFIX_LINES for each in (span.start, span.end)
            )
            if isinstance(node, cst.SimpleStatementLine | cst.BaseCompoundStatement):
                self._statements[start] = node
            elif isinstance(node, cst.BaseExpression):
                self._expressions[start, span.start.column, end, span.end.column] = node

    def source(self, node: ast.expr, swaps: Swaps | None = None) -> str:
        """An expression as it is written, without the brackets around it."""
        if node in (swaps or {}) or not hasattr(node, "lineno"):
            return (swaps or {}).get(node) or ast.unparse(node)
        changed: Any = self._find(node).visit(self._swapper(swaps or {}))
        code = self._module.code_for_node(changed)
        is_bare = "\n" not in code and not isinstance(node, ast.Tuple | ast.GeneratorExp)
        return (
            self._module.code_for_node(changed.with_changes(lpar=(), rpar=())) if is_bare else code
        )

    def block(
        self, statements: Sequence[ast.stmt], swaps: Swaps | None = None, bare: bool = False
    ) -> str:
        """Statements, unindented. With `bare`, the comments above the first are left out."""
        found: list[Any] = [self._find(each) for each in statements]
        changed = cst.Module(found, default_indent=self._module.default_indent)
        changed = changed.visit(self._swapper(swaps or {}))
        body = list(changed.body)
        if bare and body:
            own = len(found[0].leading_lines)
            body[0] = body[0].with_changes(leading_lines=body[0].leading_lines[own:])
        return changed.with_changes(body=body).code.rstrip("\n")

    def header(self, loop: SourceLoop, swaps: Swaps | None = None) -> str:
        """A loop's first line, with its comment."""
        node: Any = self._find(loop)
        if not isinstance(node.body, cst.IndentedBlock):
            raise UnsupportedError
        node = node.visit(
            self._swapper({x: text for x, text in (swaps or {}).items() if x is not loop})
        )
        empty = node.body.with_changes(body=[], footer=())
        code = self._module.code_for_node(
            node.with_changes(body=empty, leading_lines=(), orelse=None)
        )
        return code.rstrip("\n").rpartition("\n")[0]

    def nested(self, *lines: str) -> str:
        """Each of these inside the one before."""
        *headers, text = lines
        for header in reversed(headers):
            text = f"{header}\n{textwrap.indent(text, self._indent)}"
        return text

    def versioned(
        self, statements: Sequence[ast.stmt], conditions: Sequence[str], swaps: Swaps
    ) -> Swaps:
        """Swaps that run the changed statements if the conditions hold, and else the original."""
        if not conditions:
            return swaps
        test = f"if {' and '.join(dict.fromkeys(conditions))}:"
        fast, slow = self.block(statements, swaps, bare=True), self.block(statements, bare=True)
        both = f"{self.nested(test, fast)}\n{self.nested('else:', slow)}"
        return dict.fromkeys(statements, _MOVED) | {statements[0]: Versions(both)}

    def result(self, swaps: Swaps) -> str:
        """The whole function."""
        code = self._module.visit(self._swapper(swaps)).code
        return code.split("\n", _PREFIX_LINES)[-1].rstrip("\n")

    def _swapper(self, swaps: Swaps) -> "_Swapper":
        return _Swapper({self._find(node): text for node, text in swaps.items()}, self._module)

    def _find(self, node: ast.stmt | ast.expr) -> cst.CSTNode:
        if isinstance(node, ast.stmt):
            is_alone = not self._line(node.lineno).encode()[: node.col_offset].strip()
            found = self._statements.get(node.lineno) if is_alone else None
            is_shared = isinstance(found, cst.SimpleStatementLine) and len(found.body) > 1
            found = (
                None if is_shared or self._line(node.lineno).lstrip().startswith("elif") else found
            )
        else:
            start = node.lineno, self._column(node.lineno, node.col_offset)
            end = node.end_lineno or 0, self._column(node.end_lineno or 0, node.end_col_offset or 0)
            found = self._expressions.get((*start, *end))
            if not found and isinstance(node, ast.Tuple):  # whose brackets only Python counts
                found = self._expressions.get((start[0], start[1] + 1, end[0], end[1] - 1))
        if found is None:
            raise UnsupportedError
        return found

    def _line(self, number: int) -> str:
        return self._lines[number - self._first_line]

    def _column(self, line: int, offset: int) -> int:
        return len(self._line(line).encode()[:offset].decode())


class _Swapper(cst.CSTTransformer):
    def __init__(self, texts: Mapping[cst.CSTNode, str], module: cst.Module) -> None:
        super().__init__()
        self._texts, self._config = texts, module.config_for_parsing

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        text = self._texts.get(original_node)
        if isinstance(original_node, cst.BaseExpression):
            return updated_node if text is None else _expression(text, original_node)
        if isinstance(updated_node, cst.IndentedBlock | cst.Module):
            return self._with_orphans(updated_node)
        if text is None:
            return updated_node
        if text == _MOVED:
            return cst.RemoveFromParent()
        # A first statement keeps the parser from taking comments for the module's.
        body: list[Any] = list(cst.parse_module(f"pass\n{text}\n", self._config).body[1:])
        above = list(original_node.leading_lines)
        beside = getattr(original_node, "trailing_whitespace", None)
        if beside and beside.comment and beside.comment.value not in text:
            above.append(cst.EmptyLine(comment=beside.comment))
        if not body:
            return _Removed([cst.Pass()], leading_lines=above)
        body[0] = body[0].with_changes(leading_lines=(*above, *body[0].leading_lines))
        return cst.FlattenSentinel(body)

    def _with_orphans(self, block: Any) -> Any:
        """The comments of a statement that was removed go to the next one."""
        body, comments = [], list[cst.EmptyLine]()
        for each in block.body:
            comments += each.leading_lines
            if not isinstance(each, _Removed):
                body.append(each.with_changes(leading_lines=comments))
                comments = []
        return block.with_changes(body=body, footer=(*comments, *block.footer))


class _Removed(cst.SimpleStatementLine):
    """It only carries comments."""


def _expression(text: str, original: cst.BaseExpression) -> cst.BaseExpression:
    try:
        new = cst.parse_expression(text)
    except cst.ParserSyntaxError:  # it goes on over several lines
        new = cst.parse_expression(f"({text})")
    return new if new.lpar else new.with_changes(lpar=original.lpar, rpar=original.rpar)
