"""Questions that tests ask of a profile."""

import math

from jitprof.analysis.folding import Folding
from jitprof.model.call_tree import CallTree
from jitprof.symbols.pools import launched_threads
from support.platforms import IS_WINE


def names(stack, *kinds):
    """The names in a stack, root first, without plumbing; only those of `kinds`, if given.

    The inlined `spin` of support.kernels only stands for work, and is left out.
    """
    return tuple(
        frame.name
        for frame in stack.frames
        if not frame.plumbing and (not kinds or frame.kind in kinds)
        if not (frame.inlined and frame.name == "spin")
    )


def user_frames(frames, state=""):
    """Frames as the default views have them."""
    tree = CallTree()
    return tree.path(Folding(tree).node(tree.add(frames), state))


def is_launched(stack):
    """Whether a stack is work of a parallel region, below the frames that launched it."""
    return any(map(launched_threads, stack.frames[1:]))


def places(code_samples):
    """All the places of some samples in generated code, root first."""
    return code_samples.place_tree.path(code_samples.place_node)


def under(stacks, name):
    """The stacks that pass through a function."""
    return [stack for stack in stacks if any(frame.name == name for frame in stack.frames)]


def samples(stacks):
    return sum(stack.samples for stack in stacks)


def seconds(stacks):
    return sum(stack.seconds for stack in stacks)


def assert_share(part, whole, expected):
    """`part` has the expected share of `whole`, within 4.5 standard errors.

    Vary the length of work that repeats about once a period, which can triple the standard error.
    """
    count = samples(whole)
    assert count >= 100, f"only {count} samples"
    tolerance = 4.5 * math.sqrt(expected * (1 - expected) / count)
    share = seconds(part) / seconds(whole)
    assert abs(share - expected) <= tolerance, f"{share:.3f}, not {expected:.3f} ± {tolerance:.3f}"


def assert_complete(stacks, at_least=0.995):
    assert samples(stacks) >= 100, f"only {samples(stacks)} samples"
    broken = sorted((stack for stack in stacks if not stack.complete), key=lambda s: -s.samples)
    share = 1 - samples(broken) / samples(stacks)
    # Wine enters each system call through code of its own, which no Windows library describes.
    if IS_WINE:
        at_least -= 4.5 * math.sqrt(at_least * (1 - at_least) / samples(stacks))
    assert share >= at_least, f"{share:.2%} complete; for example {names(broken[0])}"
