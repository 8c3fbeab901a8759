"""Frames, and the rows that hold what was measured at a node of a call tree."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, Self

from jitprof.base.margins import Margins
from jitprof.model.call_tree import CallTree

Kind = Literal["python", "jit", "native", "virtual", "unknown"]

WAITING_STATES = ("idle", "gil")


class FunctionKey(NamedTuple):
    """What makes two frames the same function."""

    name: str
    kind: Kind
    file: str | None
    first_line: int | None
    library: str | None


class ProcessKey(NamedTuple):
    """What tells processes apart when recordings of several hosts are merged."""

    host: str
    pid: int


_process_key = lru_cache(1024)(ProcessKey)  # making one takes several times as long


@dataclass(frozen=True, slots=True)
class Frame:
    """One call in a stack. A gap in the stack is a frame of kind "unknown"."""

    name: str
    kind: Kind
    file: str | None = None
    first_line: int | None = None
    line: int | None = None
    inlined: bool = False
    library: str | None = None
    """The path of the shared library or program that holds a native frame.

    For unknown code it is the mapping, such as "anonymous memory".
    """
    plumbing: bool = False
    """True for glue that default views fold away: CPython's own C, call wrappers, start-up."""


@dataclass(frozen=True)
class Row:
    """Something that was measured at one node of a call tree.

    A row that is made from frames, as `dataclasses.replace` does, gets a tree of its own. So code
    in this package uses `_at`, `_moved` and `_with`, which list no frames.
    """

    frames: tuple[Frame, ...]
    """Root first. They are listed when first asked for, as they are by `==`, `hash` and `repr`."""

    @classmethod
    def _at(cls, tree: CallTree[Frame], node: int, *values: Any, **named: Any) -> Self:
        """A row at a node. The other arguments are the fields after `frames`."""
        return cls((), *values, **named)._moved(tree, node)

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> Self:
        """Faster than `_at`. It takes over a dict with `_tree`, `_node` and all other fields."""
        row = object.__new__(cls)
        object.__setattr__(row, "__dict__", fields)
        return row

    @cached_property
    def _tree(self) -> CallTree[Frame]:
        return CallTree()

    @cached_property
    def _node(self) -> int:
        return self._tree.add(self.frames)

    @property
    def _leaf(self) -> Frame:
        return self._tree.frames[self._node]

    def _moved(self, tree: CallTree[Frame], node: int) -> Self:
        """The same measurements at another node."""
        fields = dict(vars(self), _tree=tree, _node=node)
        fields.pop("frames", None)
        return self._of(fields)

    def _with(self, **changes: object) -> Self:
        """A copy with other values of fields, at the same node."""
        return self._of(vars(self) | changes)


# Set here, since in the class it would be the field's default.
Row.frames = _frames = cached_property(lambda row: row._tree.path(row._node))  # type: ignore
_frames.__set_name__(Row, "frames")


@dataclass(frozen=True)
class Stack(Row):
    """The samples of one thread that share their frames and state."""

    samples: int
    seconds: float
    pid: int
    thread_id: int
    thread_name: str
    state: str
    complete: bool
    _host: str = field(default="", repr=False)

    @property
    def _process(self) -> ProcessKey:
        return _process_key(self._host, self.pid)


@dataclass(frozen=True)
class Allocations(Row):
    """What one stack allocated from one heap. The numbers are estimates."""

    heap: str
    """"python", "numpy", "numba", or "runtime" for what `note_alloc` was told of."""
    pid: int
    bytes: int
    """All that it allocated, freed or not."""
    blocks: int
    peak_bytes: int
    """What it held when its process's tracked memory was at its highest."""
    end_bytes: int
    """What it held at the end."""
    _host: str = field(default="", repr=False)
    _churned: int | None = field(default=None, repr=False, compare=False)
    margins: Margins | None = field(default=None, kw_only=True)
    """None if the recording does not state them."""

    @property
    def churned_bytes(self) -> int:
        """What it allocated and freed again."""
        return max(0, self.bytes - self.end_bytes) if self._churned is None else self._churned


def function_key(frame: Frame) -> FunctionKey:
    """The function that a frame is a call of."""
    return FunctionKey(frame.name, frame.kind, frame.file, frame.first_line, frame.library)
