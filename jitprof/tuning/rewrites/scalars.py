"""Array expressions as arithmetic on numbers, which allocates nothing."""

import ast
from collections.abc import Sequence

from jitprof.analysis.syntax.kernel import assigned_in, body_of, names_in, walk
from jitprof.analysis.syntax.temporaries import allocates, temporaries_among
from jitprof.tuning.draft import Draft
from jitprof.tuning.rewrites.elements import vector_length
from jitprof.tuning.rewrites.inlining import inlined
from jitprof.tuning.rewrites.scalar_pass import LONGEST_UNROLLED, ScalarPass


def unrolled(draft: Draft) -> Draft | None:
    """A variable for each element, in a version for the length that the arrays had."""
    lengths = (vector_length(draft, each) for each in draft.kernel.nodes)
    constants = (
        x.value for x in lengths if isinstance(x, ast.Constant) and isinstance(x.value, int)
    )
    length = draft.facts.short_length or next(constants, None)
    return _rewritten(draft, length) if length and length <= LONGEST_UNROLLED else None


def looped(draft: Draft) -> Draft | None:
    """A loop over the elements, for arrays of any length."""
    return _rewritten(draft, None)


def _rewritten(draft: Draft, length: int | None) -> Draft | None:
    result = getattr(draft.kernel.tree.body[-1], "value", None)
    if not draft.kernel.loops and result and allocates(draft.kernel, result):
        return None  # it has to allocate, unless its caller writes it out
    draft = inlined(draft) or draft
    kernel, swaps, variables = draft.kernel, dict[ast.AST, str](), dict[str, str]()
    assumptions: list[str] = []
    nests = [[each] for each in draft.hot_nests]
    is_outside = any(
        draft.is_hot(x) and not kernel.loops_around(x)
        for x in temporaries_among(kernel, kernel.nodes)
    )
    for region in [body_of(kernel.tree)] if is_outside else nests:
        names = _temporaries_of(draft, region)
        while True:
            region_pass = ScalarPass(draft, length, names, variables)
            if not (kept := region_pass.run(region)):
                break
            names = names - kept
        tested = names_in(*map(ast.parse, region_pass.conditions))
        if region_pass.swaps and tested.isdisjoint(_rebound(region, region_pass.in_place)):
            swaps |= draft.editor.versioned(region, region_pass.conditions, region_pass.swaps)
            variables, assumptions = region_pass.variables, assumptions + region_pass.assumptions
    return draft.changed(swaps, assumptions, variables, needs_bounds_check=True)


def _rebound(region: Sequence[ast.stmt], in_place: set[ast.stmt]) -> set[str]:
    """The names that may have another length later in the region than at its start."""
    plain = (x for x in walk(region) if isinstance(x, ast.Assign | ast.For) and x not in in_place)
    targets = (y for x in plain for y in (x.targets if isinstance(x, ast.Assign) else [x.target]))
    return assigned_in(*targets)


def _temporaries_of(draft: Draft, region: Sequence[ast.stmt]) -> set[str]:
    """The arrays that are made in the region, and used nowhere else."""
    kernel, inside = draft.kernel, set(walk(region))
    made = (x for x in inside if isinstance(x, ast.Assign) and isinstance(x.targets[0], ast.Name))
    names = assigned_in(*(x for x in made if allocates(kernel, x.value) and len(x.targets) == 1))
    elsewhere = {x.id for x in kernel.nodes if isinstance(x, ast.Name) and x not in inside}
    return {
        x for x in names - elsewhere - set(kernel.parameters) if kernel.type_of(ast.Name(x)).ndim
    }
