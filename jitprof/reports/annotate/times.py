"""Each function's time by line, in the frames of the default view."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from jitprof.analysis.folding import PLACEHOLDERS
from jitprof.analysis.options import Options
from jitprof.model.call_tree import ROOT, Base, CallTree
from jitprof.model.profile import Profile
from jitprof.model.stacks import FunctionKey, function_key
from jitprof.reports.shares import Times, Weights
from jitprof.reports.signatures import SignedFrame, SignedTree
from jitprof.sources.reading import COMMAND_FILE


class Subject(NamedTuple):
    function: FunctionKey
    signature: str | None


@dataclass
class Callee:
    """One that has no source to show: native code, a library's entry, a compile or an import."""

    name: str
    seconds: float = 0.0
    run_seconds: float = 0.0


@dataclass
class FunctionTimes:
    times: Times
    lines: dict[int | None, Times] = field(default_factory=dict)
    callees: defaultdict[int | None, dict[str, Callee]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    """By line and by name."""
    heat: float = 0.0
    """Its own running time and that of those callees."""


class _Site(NamedTuple):
    subject: Subject
    line: int | None
    has_source: bool


def times_by_line(
    profile: Profile, options: Options, by_signature: bool
) -> dict[Subject, FunctionTimes]:
    """`profile` is not folded yet. Unless `by_signature` is set, every signature is None."""
    tree, weights = _sites(profile, options, by_signature)
    sites = tree.frames
    by_subject = weights.times(tree, lambda site: site.subject)
    found = {subject: FunctionTimes(times) for subject, times in by_subject.items()}
    for (subject, line), times in weights.times(tree, lambda site: site[:2]).items():
        found[subject].lines[line] = times
    last_with_source = tree.innermost(lambda site: site.has_source)
    first_below = tree.outermost(lambda _: True, below=lambda site: site.has_source)
    for part, is_running in (weights.running, True), (weights.apart, False):
        for node, seconds in part:
            if not (inner := last_with_source[node]):
                continue
            caller = found[sites[inner].subject]
            caller.heat += seconds * is_running
            if below := first_below[node]:
                # A compile is named as such, whichever library led to it.
                name = sites[below if is_running else node].subject.function.name
                callee = caller.callees[sites[inner].line].setdefault(name, Callee(name))
                callee.seconds += seconds
                callee.run_seconds += seconds * is_running
    return found


def _sites(
    profile: Profile, options: Options, by_signature: bool
) -> tuple[CallTree[_Site], Weights]:
    signed, tree = SignedTree(profile), CallTree[_Site]()
    may_fold = options.libraries(profile).may_fold

    def step(is_in_python: bool, signed_frame: SignedFrame) -> tuple[bool, Base, list[_Site]]:
        frame, signature, _ = signed_frame
        function = function_key(frame)
        # Only the outermost is the code after `-c`. Any other came from `exec`.
        is_command = frame.file == COMMAND_FILE and frame.name == "<module>"
        if is_command and is_in_python:
            function = function._replace(name="<exec>")
        is_bare = frame.kind in ("native", "unknown") or frame in PLACEHOLDERS
        has_source = not (is_bare or (frame.line is None and may_fold(frame)))
        site = _Site(Subject(function, signature), frame.line, has_source)
        return is_in_python or frame.kind == "python", Base.CALLER, [site]

    split = profile._code_samples if by_signature else ()
    covered = {each.stack._node for each in split}
    rows = [(each.stack, each.place_node, each.seconds) for each in split]
    rows += [(each, ROOT, each.seconds) for each in profile.stacks if each._node not in covered]
    shown = options.nodes(profile, [row[0] for row in rows])
    nodes = signed.transduce(tree, False, step).nodes
    return tree, Weights.of(
        (stack, nodes[signed.node_of(folded, place)], seconds)
        for (stack, place, seconds), folded in zip(rows, shown, strict=True)
    )
