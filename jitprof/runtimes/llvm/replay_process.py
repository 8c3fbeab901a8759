"""Optimizes recorded IR again, and says what became of its loops. `replay.py` runs this file.

It is a process of its own because LLVM's remark options last for good, and bad IR can abort it.
No code is generated or run. The request is JSON on stdin, and the answer is JSON on stdout.
"""

import functools
import json
import os
import re
import sys
import tempfile
from collections.abc import Collection, Iterator
from typing import Any

_REMARK = re.compile(r"^remark: .*:(\d+):\d+: (?:loop not vectorized: )(.*)", re.MULTILINE)
_VECTOR_LOOP = re.compile(r"^vector\.body[^:]*:(.*?)^middle\.block", re.MULTILINE | re.DOTALL)
_LOCATION = re.compile(
    r"^!(\d+) = (?:distinct )?!DILocation\(line: (\d+)(?:.*inlinedAt: !(\d+))?", re.M
)
_WIDE = re.compile(r"(?:load|store) <|@llvm\.masked\.(?:load|store)")
_SINGLE = re.compile(r"(?:load|store) [^<]|@llvm\.masked\.(?:gather|scatter)")


class _Replayer:
    def __init__(self, request: dict[str, Any]) -> None:
        import llvmlite.binding as llvm

        llvm.initialize_all_targets()
        llvm.set_option("", "--pass-remarks-analysis=loop-vectorize")
        self._llvm, self._request = llvm, request
        self.optimized = functools.cache(self._optimized)

    def _optimized(self, relaxed: frozenset[str]) -> tuple[str, list[tuple[int, str]]]:
        """The final IR, and the remarks on loops that were not vectorized."""
        llvm, request = self._llvm, self._request
        first, *others = (
            self._parsed(lines, edits, relaxed) for lines, edits in request["modules"]
        )
        target = llvm.Target.from_triple(first.triple)
        machine = target.create_target_machine(request["cpu"], request["features"], opt=3)
        for module in first, *others:
            module.data_layout = str(machine.target_data)
        for module in others:
            first.link_in(module)
        for function in first.functions:
            if not function.is_declaration and function.name != request["symbol"]:
                function.linkage = "internal"
        with tempfile.TemporaryFile() as remarks:
            os.dup2(remarks.fileno(), 2)
            _optimize(llvm, machine, first)
            remarks.seek(0)
            found = _REMARK.findall(remarks.read().decode(errors="replace"))
        return str(first), [(int(line), text.strip()) for line, text in found]

    def _parsed(self, lines: list[str], edits: list[Any], relaxed: Collection[str]) -> Any:
        lines = list(lines)
        for relaxation, index, old, new in edits:
            if not relaxation or relaxation in relaxed:
                lines[index] = lines[index].replace(old, new, 1)
        return self._llvm.parse_assembly("\n".join(lines))

    def quality(self, relaxed: frozenset[str], lines: Collection[int]) -> float:
        """0 if the loop on these lines is scalar; else 1, plus its share of wide accesses."""
        loops = _vector_loops(self.optimized(relaxed)[0])
        return max((1 + wide for own, wide in loops if not own.isdisjoint(lines)), default=0)

    def verdict(self, lines: Collection[int], relaxations: frozenset[str]) -> dict[str, Any]:
        plain = self.quality(frozenset(), lines)
        best = plain if plain == 2 else self.quality(relaxations, lines)
        needed = relaxations if best > plain else frozenset()
        for each in sorted(needed):
            if len(needed) > 1 and self.quality(needed - {each}, lines) >= best:
                needed -= {each}
        remarks = [each for each in self.optimized(frozenset())[1] if each[0] in lines]
        return {"obstacles": sorted(needed), "quality": (plain, best), "remarks": remarks}


def _optimize(llvm: Any, machine: Any, module: Any) -> None:
    if hasattr(llvm, "create_pass_builder"):
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization, options.slp_vectorization = True, False
        builder = llvm.create_pass_builder(machine, options)
        builder.getModulePassManager().run(module, builder)
        return
    # llvmlite 0.43 has only the legacy pass manager, whose loops Numba rotates in a first run.
    builder, passes = llvm.create_pass_manager_builder(), llvm.create_module_pass_manager()
    builder.opt_level, builder.inlining_threshold, builder.loop_vectorize = 3, 275, True
    machine.add_analysis_passes(passes)
    passes.add_sroa_pass()
    passes.add_cfg_simplification_pass()
    passes.add_instruction_combining_pass()
    passes.add_loop_rotate_pass()
    passes.add_instruction_combining_pass()
    passes.add_jump_threading_pass()
    builder.populate(passes)
    passes.run(module)


@functools.cache
def _vector_loops(ir: str) -> list[tuple[set[int], float]]:
    """Each one's lines, with those of the calls inlined there, and its share of wide accesses."""
    locations = {node: (int(line), site) for node, line, site in _LOCATION.findall(ir)}

    def lines_at(node: str) -> Iterator[int]:
        while node in locations:
            line, node = locations[node]
            yield line

    found = []
    for body in _VECTOR_LOOP.findall(ir):
        lines = {line for node in re.findall(r"!dbg !(\d+)", body) for line in lines_at(node)}
        wide, single = len(_WIDE.findall(body)), len(_SINGLE.findall(body))
        # For arm64, LLVM vectorizes an ordered sum, but still adds its lanes one by one.
        is_ordered = "@llvm.vector.reduce.fadd" in body
        found.append((lines, 0.0 if is_ordered else wide / (wide + single) if single else 1.0))
    return found


def _main() -> None:
    request = json.load(sys.stdin)
    sys.path[:] = request["path"]
    replayer = _Replayer(request)
    relaxations = frozenset(each[0] for _, edits in request["modules"] for each in edits if each[0])
    json.dump([replayer.verdict(set(each), relaxations) for each in request["loops"]], sys.stdout)


if __name__ == "__main__":
    _main()
