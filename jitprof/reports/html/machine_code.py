"""The machine code that the page shows."""

from collections.abc import Iterator, Sequence
from itertools import count, groupby, islice
from typing import Any

from jitprof.base.wording import counted
from jitprof.errors import printable
from jitprof.machine.listing import listing
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import Code, Position
from jitprof.reports.annotate.asm import annotated_codes
from jitprof.reports.annotate.asm_rows import AnnotatedCode, Origin
from jitprof.reports.annotate.asm_times import Part, Parts, times_by_code
from jitprof.reports.html.listings import shown_line
from jitprof.reports.html.numbering import FunctionsByName, Paths, backs

_MOST_CODES = 100


class MachineListings:
    """The hottest generated code. A row is a loop's title, an instruction or a run of cold ones.

    Each row and each listing has a `key`, from 1, by which the page sums over the tree of `Parts`.
    """

    def __init__(self, profile: Profile, paths: Paths, functions: FunctionsByName) -> None:
        self._paths, self._number_of = paths, functions.number_of
        hottest = dict(islice(times_by_code(profile).items(), _MOST_CODES))
        self._parts = Parts(profile, hottest)
        self._keys: dict[Part | None, int] = {}
        self._next_key = count(1).__next__
        annotated = annotated_codes(profile, hottest, abridged=True)
        self.codes = [self._code(*each) for each in annotated.items()]

    def columns(self, positions: Sequence[Position]) -> dict[str, Sequence[int]]:
        """The tree, and the node of each spot's position."""
        tree, leaves = self._parts.tree, list(map(self._parts.node_of, positions))
        order = tree.depth_first(leaves)
        return {
            "partBack": backs(order),
            "partKey": [self._keys.get(tree.frames[node], 0) for node in order.nodes],
            "spotPart": order.leaves,
        }

    def _code(self, code: Code, annotated: AnnotatedCode) -> dict[str, Any]:
        origins = list(map(self._origin, annotated.origins))
        functions = {
            self._number_of(code.name, code.file, code.first_line),
            *(x[0] for x in origins),
        }
        note = annotated.note
        return {
            "title": printable(f"{code.name}{code.signature or ''}"),
            "key": self._key(Part(code, None)),
            "signature": self._paths.signatures[code.signature],
            "note": note and f"{note[0].upper()}{note[1:]}.",
            "functions": sorted(number for number in functions if number is not None),
            "origins": origins,
            "rows": list(self._rows(code, annotated)),
        }

    def _origin(self, origin: Origin) -> tuple[int | None, int, str]:
        text = shown_line((origin.text or "").strip())
        return self._number_of(origin.name, origin.file, origin.line), origin.line, text

    def _key(self, *parts: Part) -> int:
        self._keys.update(dict.fromkeys(parts, key := self._next_key()))
        return key

    def _rows(self, code: Code, annotated: AnnotatedCode) -> Iterator[dict[str, Any]]:
        nests: dict[int | None, tuple[int, ...]] = {None: ()}
        for index, loop in enumerate(annotated.loops):
            nests[index] = (*nests[loop.parent], index)
        loops, titled = listing(code).loops, set()
        for is_elided, group in groupby(annotated.instructions, lambda each: each.elided):
            if is_elided:
                parts = [Part(code, each.offset) for each in group]
                words = counted(len(parts), "cold instruction")
                yield {"kind": "cold", "key": self._key(*parts), "text": words, "depth": 0}
                continue
            for each in group:
                for depth, index in enumerate(nests[each.loop], 1):
                    if index not in titled:
                        titled.add(index)
                        key, label = (
                            self._key(Part(code, loops[index])),
                            annotated.loops[index].label,
                        )
                        yield {"kind": "loop", "key": key, "text": label, "depth": depth}
                yield {
                    "kind": "instruction",
                    "key": self._key(Part(code, each.offset)),
                    "text": printable(each.text),
                    "depth": len(nests[each.loop]),
                    "offset": each.offset,
                    "origin": each.origin,
                }
