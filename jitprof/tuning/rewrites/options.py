"""Rewrites of a kernel's decorator."""

import ast
from collections.abc import Iterable
from dataclasses import replace

from jitprof.analysis.syntax.carried import float_total, reductions_in
from jitprof.analysis.syntax.kernel import assigned_in, divisors_among, names_in
from jitprof.runtimes.numba.signatures import signature_text
from jitprof.tuning.draft import Draft
from jitprof.tuning.editor import Swaps, UnsupportedError

_MARK = "(jitprof_last_argument)"


def error_model(draft: Draft) -> Draft | None:
    if draft.definition.options.get("error_model") == "numpy" or not divisors_among(
        _hot_nodes(draft)
    ):
        return None
    assumption = "Division by zero now gives inf or NaN, or 0 for integers, and raises nothing."
    return with_option(draft, "error_model", '"numpy"', [assumption])


def no_bounds_check(draft: Draft) -> Draft | None:
    if not draft.definition.options.get("boundscheck"):
        return None
    assumption = (
        "An index that is out of range now reads or writes other memory, and raises nothing."
    )
    return with_option(draft, "boundscheck", "False", [assumption])


def reassoc(draft: Draft) -> Draft | None:
    has_sum = any(float_total(draft.kernel, each) for each in _hot_nodes(draft))
    calls = (getattr(each, "attr", "") for each in _hot_nodes(draft))
    if not (has_sum or {"sum", "mean", "var", "std"}.intersection(calls)):
        return None
    return _with_flags(
        draft, ["reassoc"], "Floats are added in another order, so last digits change."
    )


def no_nans(draft: Draft) -> Draft | None:
    found = (each for loop in draft.hot_loops for each in reductions_in(loop).items())
    if not any(op not in "+*" and draft.kernel.type_of(ast.Name(x)).has_floats for x, op in found):
        return None
    # Callees inherit the flag, which would also remove their tests.
    if any(map(_expects_nans, (draft, *draft.facts.helpers.values()))):
        return None
    return _with_flags(
        draft, ["nnan", "nsz"], "No value may be NaN, and 0.0 and -0.0 count as one."
    )


def contract(draft: Draft) -> Draft | None:
    products = (x for x in _hot_nodes(draft) if isinstance(getattr(x, "op", None), ast.Mult))
    if not any(draft.kernel.type_of(each).has_floats for each in products):
        return None
    return _with_flags(draft, ["contract"], "A product and a sum are rounded once, not twice.")


def reciprocals(draft: Draft) -> Draft | None:
    kernel = draft.kernel
    steady = (
        x
        for x in divisors_among(_hot_nodes(draft))
        if names_in(x).isdisjoint(assigned_in(*kernel.loops_around(x)[:1]))
    )
    if not any(steady):
        return None
    return _with_flags(
        draft, ["arcp"], "Dividing becomes multiplying by the reciprocal, which rounds twice."
    )


def cache(draft: Draft) -> Draft | None:
    if draft.definition.is_cached or "cache" in _keywords(draft):
        return None
    assumption = "The cache does not notice a change to a global, or to a callee in another file."
    return draft.changed(_keyword_swaps(draft, "cache", "True"), [assumption], is_cached=True)


def contiguous_signature(draft: Draft) -> Draft | None:
    """A contiguous signature goes before the given ones, which stay for any other caller."""
    decorator, signatures = _decorator(draft), list(draft.definition.signatures or ())
    if not signatures or not isinstance(decorator, ast.Call) or not decorator.args:
        return None
    names, added = draft.kernel.parameters, []
    for signature in signatures:
        types = [
            each.copy(layout="C")
            if name in draft.facts.contiguous and getattr(each, "layout", "") == "A"
            else each
            for name, each in zip(names, signature.args, strict=False)
        ]
        # What a kernel returns may be a view of its argument, so Numba infers that.
        is_plain = not hasattr(signature.return_type, "ndim")
        result = (
            signature_text([signature.return_type])[1:-1].replace("none", "void")
            if is_plain
            else ""
        )
        if types != list(signature.args) and "readonly" not in (text := signature_text(types)):
            added.append(result + (text if result or len(types) > 1 else text[:-1] + ",)"))
    given = decorator.args[0]
    is_built = isinstance(given, ast.Call | ast.Tuple) and "[:" in ast.unparse(given)
    if not added or not (is_built or isinstance(given, ast.Constant | ast.List)):
        return None
    old = [
        draft.editor.source(each)
        for each in (given.elts if isinstance(given, ast.List) else [given])
    ]
    swaps = {given: f"[{', '.join([*(f'{chr(34)}{each}{chr(34)}' for each in added), *old])}]"}
    variables = {
        x: text.replace(":]", "::1]") if x in draft.facts.contiguous else text
        for x, text in draft.variables.items()
    }
    return draft.changed(swaps, variables=variables, signatures=[*added, *signatures])


def with_option(
    draft: Draft, name: str, text: str, assumptions: Iterable[str], swaps: Swaps | None = None
) -> Draft | None:
    """With an option of its decorator set to the literal `text`."""
    new = draft.changed({**(swaps or {}), **_keyword_swaps(draft, name, text)}, assumptions)
    if new is None:
        return None
    # A trial does not run the decorator, so it gets the option as the new text has it.
    options = {**new.definition.options, name: ast.literal_eval(_keywords(new)[name])}
    return replace(new, definition=replace(new.definition, options=options))


def _keyword_swaps(draft: Draft, name: str, text: str) -> Swaps:
    """Those that give the decorator a keyword, unless the program computes its value."""
    decorator, keywords, editor = _decorator(draft), _keywords(draft), draft.editor
    if not isinstance(decorator, ast.Call):
        return {decorator: f"{editor.source(decorator)}({name}={text})"}
    if name in keywords and not names_in(keywords[name]):
        return {keywords[name]: text}
    if name in keywords or None in keywords:
        raise UnsupportedError
    if not (arguments := [*decorator.args, *keywords.values()]):
        return {decorator: f"{editor.source(decorator)[:-1]}{name}={text})"}
    # The last argument's own text may occur again in a comment.
    head, _, rest = editor.source(decorator, {arguments[-1]: _MARK}).partition(_MARK)
    line, head = head.rpartition("\n")[2], head + editor.source(arguments[-1])
    if rest.startswith(",") and "\n" in rest:  # one argument on each line
        between, _, closing = rest.rpartition("\n")
        indent = line.removesuffix(line.lstrip())
        return {decorator: f"{head}{between}\n{indent}{name}={text},\n{closing}"}
    return {decorator: f"{head}, {name}={text}{rest}"}


def _keywords(draft: Draft) -> dict[str | None, ast.expr]:
    return {each.arg: each.value for each in getattr(_decorator(draft), "keywords", ())}


def _decorator(draft: Draft) -> ast.expr:
    """Raises `UnsupportedError` unless Numba's own decorator made this kernel."""
    for each in draft.kernel.tree.decorator_list if draft.definition.owns_decorator else ():
        called = each.func if isinstance(each, ast.Call) else each
        if draft.definition.meaning(called) in ("numba.njit", "numba.jit"):
            return each
    raise UnsupportedError


def _with_flags(draft: Draft, flags: list[str], assumption: str) -> Draft | None:
    given = draft.definition.options.get("fastmath") or ()
    if (
        given is True
        or not isinstance(given, set | tuple)
        or "fast" in given
        or set(flags) <= set(given)
    ):
        return None
    chosen = sorted({*given, *flags})
    text = "{" + ", ".join(f'"{each}"' for each in chosen) + "}"
    return with_option(draft, "fastmath", text, [assumption])


def _expects_nans(draft: Draft) -> bool:
    for node in draft.kernel.nodes:
        match node:
            case ast.Compare(left, _, [right]) if ast.dump(left) == ast.dump(right):
                return True
            case ast.Name() | ast.Attribute():
                name = draft.definition.meaning(node).partition(".")[2]
                if name.startswith(("nan", "isnan", "isfinite")):
                    return True
    return False


def _hot_nodes(draft: Draft) -> list[ast.AST]:
    nodes = (each for each in draft.kernel.nodes if isinstance(each, ast.stmt | ast.expr))
    return [each for each in nodes if draft.is_hot(each) or not draft.kernel.loops]
