"""Time in a runtime's lists, dictionaries and sets."""

import ast
from collections.abc import Iterator, Sequence

from jitprof.analysis.findings.evidence import Candidates, Diagnosis, Evidence
from jitprof.analysis.findings.finding import Found
from jitprof.analysis.syntax.kernel import Kernel, quoted
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import CodeSamples
from jitprof.model.stacks import Frame, FunctionKey, Stack, function_key
from jitprof.runtimes.lookup import advice, has_role
from jitprof.runtimes.table import FrameRole


def container_findings(profile: Profile, evidence: Evidence) -> Iterator[Found]:
    """Those with the cause "typed_container", at most one for each function."""
    in_container = evidence.under(FrameRole.CONTAINER)
    candidates = Candidates[FunctionKey](evidence)
    used: dict[Frame, tuple[str, str]] = {}
    for stack in evidence.stacks:
        if in_container[stack._node] and (site := evidence.site(stack._node)).kind == "python":
            candidates.add(function_key(site), site, stack)
    for each in evidence.unexplained:
        site = evidence.site(each.stack._node)
        kernel = evidence.kernels.of(site, each.place.code)
        uses = list(_uses(kernel, site.line)) if kernel else []
        if site.kind == "jit" and (in_container[each.stack._node] or _works_on(uses, each)):
            candidates.add(function_key(site), site, each)
            used |= {site: uses[0][:2]} if uses else {}
    for function, site, _ in candidates.significant():
        evidence.claim(rows := candidates.rows[function])
        name, kind = used.get(site, ("", "container"))
        what, shown = f"the {kind} {quoted(name)}" if name else "a typed container", ""
        if site.kind == "python":
            shown, change = (
                "Each use from Python is a compiled call.",
                advice("container_in_python"),
            )
        else:
            shown = "The samples are in its implementation, which LLVM cannot optimize away."
            topic = "array_for_dict" if kind in ("dict", "set") else "array_for_list"
            change = advice(topic).format(name=quoted(name) if name else "it")
        diagnosis = Diagnosis("typed_container", site, f"this time goes to {what}", shown, change)
        yield evidence.finding(_kind(site, rows), rows, diagnosis)


def _kind(site: Frame, rows: Sequence[Stack | CodeSamples]) -> str:
    if site.kind == "python":
        return "dispatch"
    own = (each for each in rows if isinstance(each, CodeSamples))
    counting = sum(x.seconds for x in own if has_role(x.stack._leaf, FrameRole.REFCOUNT))
    return "reference_counting" if 3 * counting > sum(x.seconds for x in rows) else "container"


def _uses(kernel: Kernel, line: int | None) -> Iterator[tuple[str, str, bool]]:
    """Each container on a line: its name, its kind, and whether the use is more than a read."""
    for node in kernel.on_line(line):
        if isinstance(node, ast.Name) and (kind := kernel.type_of(node).container) not in (
            "",
            "tuple",
        ):
            parent = kernel.parents[node]
            is_costly = kind != "list" or isinstance(
                parent, ast.Attribute | ast.Compare | ast.Assign
            )
            yield node.id, kind, is_costly and not isinstance(parent, ast.Call)


def _works_on(uses: list[tuple[str, str, bool]], samples: CodeSamples) -> bool:
    """A reflected container's operations have no frames, so only the line tells of them."""
    is_counting = has_role(samples.stack._leaf, FrameRole.REFCOUNT)
    return any(is_costly or is_counting for _, _, is_costly in uses)
