"""The first drafts of a kernel's functions, and what rewrites make of them."""

import ast
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

from jitprof.analysis.syntax.kernel import Kernel, names_in
from jitprof.tuning.draft import Draft, Facts
from jitprof.tuning.editor import UnsupportedError
from jitprof.tuning.memory import owners_in, writes_of
from jitprof.tuning.rewrites import CACHE, PRANGE, REWRITES, Rewrite
from jitprof.tuning.subject import Subject
from jitprof.tuning.survey import Survey

_HOT_SHARE = 0.03
_SHORT = 8


def first_drafts(subject: Subject, survey: Survey, editable: Collection[int]) -> list[Draft]:
    """One for each definition. Only those at the `editable` positions have hot lines."""
    definitions = subject.definitions
    pairs = zip(definitions, survey.variables, strict=True)
    plain = [Draft(*each, frozenset(), Facts()) for each in pairs]
    kernels = [each.kernel for each in plain]
    writes, names = writes_of(definitions, kernels), kernels[0].parameters
    overlapping: list[set[frozenset[str]]] = [set() for _ in definitions]
    overlapping[0] = {
        frozenset((names[x], names[y])) for x, y in subject.overlaps if y < len(names)
    }
    for _ in definitions:
        for at in range(len(kernels)):
            for callee, pair in _overlapping_arguments(subject, kernels, at, overlapping[at]):
                overlapping[callee].add(pair)
    short = Counter(x for shape in survey.shapes.values() for x in shape[-1:] if 1 < x <= _SHORT)
    drafts = []
    for at, (definition, kernel) in enumerate(zip(definitions, kernels, strict=True)):
        given = dict(enumerate(names)) if at == 0 else {}
        contiguous = {x for n, x in given.items() if n in survey.contiguous}
        facts = Facts(
            {given[n]: value for n, value in survey.numbers.items() if n in given},
            frozenset(kernel.parameters if at else contiguous),
            frozenset(overlapping[at]),
            next((length for length, _ in short.most_common(1)), None),
            {name: writes[index] for name, index in definition.callees.items()},
            {name: plain[index] for name, index in definition.callees.items()},
        )
        heat = survey.heat[at] if at in editable else {}
        hot = frozenset(line for line, share in heat.items() if share >= _HOT_SHARE)
        drafts.append(Draft(definition, survey.variables[at], hot, facts))
    return drafts


def rewritten(drafts: Sequence[Draft], rewrites: Collection[Rewrite]) -> list[Draft] | None:
    """None unless each of the rewrites changes something."""
    result = list(drafts)
    for rewrite in (each for each in REWRITES if each in rewrites):
        before = list(result)
        for at, draft in enumerate(before):
            is_nested = rewrite is PRANGE and any(
                x.definition.options.get("parallel") for x in result[:at]
            )
            if (at == 0 if rewrite is CACHE else draft.hot_lines) and not is_nested:
                try:
                    result[at] = rewrite.apply(draft) or draft
                except UnsupportedError:
                    continue
        if all(old is new for old, new in zip(before, result, strict=True)):
            return None
    return result


def _overlapping_arguments(
    subject: Subject, kernels: Sequence[Kernel], caller: int, known: Collection[frozenset[str]]
) -> Iterator[tuple[int, frozenset[str]]]:
    """For each call that a function makes, the callee's parameters that may get the same memory."""
    callees, owners = subject.definitions[caller].callees, owners_in(kernels[caller], known)
    for call in kernels[caller].nodes:
        if (
            isinstance(call, ast.Call)
            and isinstance(call.func, ast.Name)
            and call.func.id in callees
        ):
            callee = callees[call.func.id]
            given = dict(zip(kernels[callee].parameters, call.args, strict=False))
            given |= {each.arg or "": each.value for each in call.keywords}
            memory = {
                x: set().union(*(owners.get(y, ()) for y in names_in(value)))
                for x, value in given.items()
            }
            for one, other in combinations(memory, 2):
                if memory[one] & memory[other]:
                    yield callee, frozenset((one, other))
