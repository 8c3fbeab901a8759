"""From a recording's tree of nodes to stacks of frames, each with its state."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from jitprof.base.paths import library_name, slashed
from jitprof.model.profile import Frame
from jitprof.model.sampled_code import Place
from jitprof.recording.contents import Contents, Function, GeneratedCode, State
from jitprof.recording.format import GAP_CODE, LAUNCH_CODE, Gap
from jitprof.recording.limits import DEEPEST_STACK, Expansion, check
from jitprof.symbols.frames import GAP_FRAMES, NOT_RECORDED, FrameResolver
from jitprof.symbols.pools import Chore, chore_of, launch_frame
from jitprof.symbols.v8 import state_under

# Everything under these functions, in these files, is compilation.
_COMPILER_ENTRIES = {
    "_CompilerLock.__call__.<locals>._acquire_compile_lock": "numba/core/compiler_lock.py",
    "_DispatcherBase._compile_for_args": "numba/core/dispatcher.py",
    "Dispatcher.compile": "numba/core/dispatcher.py",
    "UFuncDispatcher.compile": "numba/np/ufunc/ufuncbuilder.py",
    "UFuncBuilder.build_ufunc": "numba/np/ufunc/ufuncbuilder.py",
    "_build_element_wise_ufunc_wrapper": "numba/np/ufunc/ufuncbuilder.py",
    "LiftedLoop.compile": "numba/core/dispatcher.py",
    "LiftedWith.compile": "numba/core/dispatcher.py",
    "_lib_fn_wrapper.__call__": "llvmlite/binding/ffi.py",
    "trace_to_jaxpr": "jax/_src/interpreters/partial_eval.py",
    "lower_sharding_computation": "jax/_src/interpreters/pxla.py",
    "MeshComputation.compile": "jax/_src/interpreters/pxla.py",
}
# XLA compiles on threads of its own, which have no Python frames.
_XLA_COMPILER_ENTRIES = (
    "llvm::orc::MaterializationTask::run",
    "xla::PjRtCpuClient::Compile",
    "xla::cpu::CpuCompiler::",
    "xla::cpu::ParallelFusionEmitter::CompileFusion",
    "xla::ifrt::PjRtLoadedExecutable::Create",
)
_START_UP_LIBRARIES = (
    *("libc.so", "libc-", "libpthread"),
    *("ntdll.dll", "kernel32.dll", "ucrtbase.dll"),
    *("libdyld.dylib", "libsystem_pthread.dylib"),
)
# Views repeat a frame's text, so it counts towards the limits once more for so many characters.
_NAME_PER_FRAME, _TEXT_PER_NODE = 32, 512


class Path(NamedTuple):
    """A frame and all its callers. Nodes that differ only in addresses share one."""

    caller: int
    frame: Frame
    is_start_up: bool
    is_compiling: bool
    is_complete: bool
    depth: int
    weight: int
    """What a stack of these frames counts towards the limit."""
    stated: str | None = None
    """The state that the runtime set."""
    implied: str | None = None
    """The state that one of V8's functions gives all that it calls."""


class _Places(NamedTuple):
    """A node's places in generated code, as a chain that its callees share."""

    callers: "_Places | None"
    last: Place


_ROOT = 0


class StackResolver:
    def __init__(self, contents: Contents, expansion: Expansion | None = None) -> None:
        self._expansion = expansion or Expansion(is_limited=False)
        self._frames = FrameResolver(contents, self._expansion)
        self._paths = [Path(_ROOT, NOT_RECORDED, True, False, True, 0, 0)]
        self._contents = contents
        self._path_numbers: dict[tuple[int, int | str], int] = {}
        self._stateless: dict[int, int] = {}
        self._path_of_node = {0: _ROOT}
        self._places_of_node: dict[int, tuple[_Places, bool]] = {}
        self._steps: dict[tuple[int, int], tuple[tuple[Frame, ...], int]] = {}

    def path_of(self, node: int) -> int:
        if node not in self._path_of_node:
            self._resolve(node)
        return self._path_of_node[node] or self._extend(_ROOT, NOT_RECORDED)

    def has_places(self, node: int) -> bool:
        return node in self._places_of_node

    def places_of(self, node: int) -> tuple[tuple[Place, ...], bool]:
        """Of a resolved node: its places in generated code, and whether the last is its leaf."""
        chain, is_interrupted = self._places_of_node.get(node, (None, False))
        places = []
        while chain:
            chain, place = chain
            places.append(place)
        return tuple(reversed(places)), is_interrupted

    def frames(self, path: int) -> tuple[Frame, ...]:
        return tuple(self._leaf_first(path))[::-1]

    def depth(self, path: int) -> int:
        return self._paths[path].depth

    def weight(self, path: int) -> int:
        return self._paths[path].weight

    def stated(self, path: int) -> str | None:
        return self._paths[path].stated

    def without_state(self, path: int) -> int:
        return self._stateless.get(path, path)

    def is_complete(self, path: int) -> bool:
        return self._paths[path].is_complete

    def state(self, path: int) -> str:
        leaf = self._paths[path]
        if leaf.stated:
            return leaf.stated
        if leaf.implied:
            return leaf.implied
        if leaf.is_compiling:
            return "compiler"
        if chore_of(self._leaf_first(path)) is Chore.SPINNING:
            return "spin"
        while leaf.frame.kind == "virtual":  # it takes the state of the code that runs it
            leaf = self._paths[leaf.caller]
        if leaf.frame.kind == "python" or self._frames.is_interpreter(leaf.frame):
            return "interpreter"
        return leaf.frame.kind

    def _resolve(self, node: int) -> None:
        nodes, codes, path_of_node = self._contents.nodes, self._contents.code, self._path_of_node
        mappings, withdrawn = self._contents.mappings, self._contents.withdrawn
        named_late = self._contents.named_late
        unresolved = []
        while node not in path_of_node:
            entry = nodes.get(node)
            # A parent always comes before its children, so damage cannot make a loop.
            if entry is None or entry.parent >= node:
                path_of_node[node] = self._extend(_ROOT, NOT_RECORDED)
            else:
                unresolved.append((node, entry))
                node = entry.parent
        path = path_of_node[node]
        places, is_interrupted = self._places_of_node.get(node, (None, False))
        for node, (_, offset, code) in reversed(unresolved):
            if code in withdrawn:
                code, offset = GAP_CODE, Gap.UNKNOWN_CODE
            elif node in named_late:
                self._expansion.tree.spend(1)
                path = self._extend(path, GAP_FRAMES[Gap.NATIVE_FRAMES])
            entry_code = codes.get(code)
            if isinstance(entry_code, State):
                path = self._with_state(path or self._extend(_ROOT, NOT_RECORDED), entry_code.name)
            elif code == LAUNCH_CODE:
                path, is_interrupted = self._with_launch(path, offset), False
            elif code == GAP_CODE and offset == Gap.UNKNOWN_CODE and node in mappings:
                self._expansion.tree.spend(1 + len(mappings[node]) // _TEXT_PER_NODE)
                path = self._extend(path, self._frames.unknown_code_in(mappings[node]))
                is_interrupted = False
            else:
                frames, cost = self._steps.get((code, offset)) or self._new_step(code, offset)
                self._expansion.tree.spend(cost)
                for frame in frames:
                    path = self._extend(path, frame)
                # A region of no size stands for all of an interpreter's own generated code.
                is_place = isinstance(entry_code, GeneratedCode) and entry_code.size > 0
                if is_place:
                    places = _Places(places, Place(self._frames.code(code), offset))
                # A virtual function only names the code that runs it.
                if not isinstance(entry_code, Function):
                    is_interrupted = is_place
            if places:
                self._places_of_node[node] = places, is_interrupted
            path_of_node[node] = path

    def _new_step(self, code: int, offset: int) -> tuple[tuple[Frame, ...], int]:
        """The frames that a node adds, and what they count towards the limit."""
        frames = self._frames.frames_at(code, offset)
        text = sum(len(each.name) + len(each.file or each.library or "") for each in frames)
        self._steps[code, offset] = step = frames, len(frames) + text // _TEXT_PER_NODE
        return step

    def _leaf_first(self, path: int) -> Iterator[Frame]:
        paths = self._paths
        while path != _ROOT:
            entry = paths[path]
            yield entry.frame
            path = entry.caller

    def _with_launch(self, caller: int, thread_count: int) -> int:
        path = self._extend(caller, self._frames.intern(launch_frame(thread_count)))
        # A worker between two pieces shows its thread's own start below the launch.
        self._paths[path] = self._paths[path]._replace(is_start_up=True)
        return path

    def _with_state(self, path: int, state: str) -> int:
        if (path, state) not in self._path_numbers:
            self._path_numbers[path, state] = len(self._paths)
            self._stateless[len(self._paths)] = self.without_state(path)
            weight = self._paths[path].weight + len(state) // _NAME_PER_FRAME
            self._paths.append(self._paths[path]._replace(stated=state, weight=weight))
        return self._path_numbers[path, state]

    def _extend(self, caller: int, frame: Frame) -> int:
        key = caller, id(frame)  # frames are interned, and this is far cheaper than their hash
        number = self._path_numbers.setdefault(key, len(self._paths))
        if number == len(self._paths):
            self._paths.append(self._new_path(caller, frame))
        return number

    def _new_path(self, caller: int, frame: Frame) -> Path:
        above = self._paths[caller]
        if above.depth >= DEEPEST_STACK:
            check(above.depth + 1, DEEPEST_STACK, "a stack of {} frames or more")
        is_start_up = above.is_start_up and self._starts_threads(frame, caller == _ROOT)
        if is_start_up:
            frame = self._frames.intern(dataclasses.replace(frame, plumbing=True))
        return Path(
            caller,
            frame,
            is_start_up,
            above.is_compiling or enters_compiler(frame),
            above.is_complete and frame.kind != "unknown",
            above.depth + 1,
            above.weight + 1 + len(frame.name) // _NAME_PER_FRAME,
            implied=state_under(frame) or above.implied,
        )

    def _starts_threads(self, frame: Frame, is_first: bool) -> bool:
        if frame.library is None or frame.kind == "unknown":
            return False
        in_libc = library_name(frame.library).startswith(_START_UP_LIBRARIES)
        starts_python = frame.name == "main" and "interpreter_code" in self._contents.info
        return is_first or in_libc or frame.plumbing or starts_python


def enters_compiler(frame: Frame) -> bool:
    if frame.library is not None:
        return frame.name.startswith(_XLA_COMPILER_ENTRIES) and "/jaxlib/" in slashed(frame.library)
    file = _COMPILER_ENTRIES.get(frame.name)
    return file is not None and slashed(frame.file).endswith(file)
